// What the generated functions of every library call.
#pragma once

#include <atomic>

namespace pdrt {

// Lasts for one call from the host, and clears this thread's error.
struct Call {
  explicit Call(bool prints_errors);
  ~Call();
};

// Starts Python if need be. Gives the function's address, or null with the error set.
void* resolve(const char* table, const char* prototype);
const char* last_error();

template <typename Result, typename... Arguments>
Result forward(bool prints_errors, std::atomic<void*>& address, const char* table, const char* prototype,
               Arguments... arguments) {
  Call call(prints_errors);
  void* function = address;
  if (!function) address = function = resolve(table, prototype);
  return function ? reinterpret_cast<Result (*)(Arguments...)>(function)(arguments...) : Result();
}

}  // namespace pdrt
