// Starts one interpreter for all the libraries, and keeps each thread's error. It is never finalised: the host may call
// from other threads, or from its own destructors, until the process ends.
#include <Python.h>
#include <dlfcn.h>
#include <signal.h>

#include <initializer_list>
#include <new>

#include "core.h"
#include "installation.h"

extern "C" __attribute__((weak)) void __lsan_disable();
extern "C" __attribute__((weak)) void __lsan_enable();

namespace {

thread_local char error[4096];
thread_local bool printing;

// Python and its libraries never free some memory, so LeakSanitizer is told to watch only what the host is given.
void watch_leaks(bool watch) {
  if (__lsan_enable) watch ? __lsan_enable() : __lsan_disable();
}

// Gives null, or the reason that Python did not start.
const char* start_python() {
  if (Py_IsInitialized()) return nullptr;

  // Extension modules look for Python's symbols globally, and the host may have loaded us with local ones.
  Dl_info python;
  if (!dladdr(reinterpret_cast<void*>(Py_IsInitialized), &python) ||
      !dlopen(python.dli_fname, RTLD_NOW | RTLD_GLOBAL | RTLD_NOLOAD)) {
    return "the symbols of libpython cannot be made global";
  }

  PyPreConfig early;
  PyPreConfig_InitIsolatedConfig(&early);
  early.isolated = 0;
  early.utf8_mode = 1;
  if (__lsan_enable) early.allocator = PYMEM_ALLOCATOR_MALLOC;  // or what Python's own threads hold looks leaked
  PyStatus status = Py_PreInitialize(&early);

  PyConfig config;
  PyConfig_InitIsolatedConfig(&config);
  config.isolated = 0;
  config.user_site_directory = PDRT_USER_SITE;
  config.buffered_stdio = 0;
  if (!PyStatus_Exception(status)) status = PyConfig_SetBytesString(&config, &config.program_name, PDRT_PYTHON);
  if (!PyStatus_Exception(status)) status = Py_InitializeFromConfig(&config);
  PyConfig_Clear(&config);
  if (PyStatus_Exception(status)) return status.err_msg ? status.err_msg : "it asked to exit";

  // The first import of `signal` takes over Ctrl-C, whatever the config says.
  struct sigaction interrupt;
  sigaction(SIGINT, nullptr, &interrupt);
  Py_XDECREF(PyImport_ImportModule("signal"));
  PyErr_Clear();
  sigaction(SIGINT, &interrupt, nullptr);

  PyEval_SaveThread();
  return nullptr;
}

}  // namespace

extern "C" {

// C bindings ignore results and many functions have none, so there a failure is also printed.
void pdrt_fail(const char* message) {
  snprintf(error, sizeof error, "%s", message);
  if (printing) fprintf(stderr, "pdrt: %s\n", message);
}

// Memory that the host will release with `delete[]` or with `free`.
void* pdrt_allocate(size_t size, bool for_delete) {
  watch_leaks(true);
  void* memory = for_delete ? operator new[](size, std::nothrow) : malloc(size);
  watch_leaks(false);
  return memory;
}

void pdrt_free(void* memory) { free(memory); }

}  // extern "C"

namespace pdrt {

Call::Call(bool prints_errors) {
  printing = prints_errors;
  error[0] = 0;
  watch_leaks(false);
}

Call::~Call() { watch_leaks(true); }

const char* last_error() { return error[0] ? error : nullptr; }

static void* fail_to_start(const char* reason) {
  char message[sizeof error];
  snprintf(message, sizeof message, "pdrt cannot start in %s: %s. Run `pdrt capi build` again.", PDRT_PYTHON, reason);
  pdrt_fail(message);
  return nullptr;
}

void* resolve(const char* table, const char* prototype) {
  static const char* const failure = start_python();
  if (failure) return fail_to_start(failure);

  PyGILState_STATE gil = PyGILState_Ensure();
  PyObject* calls = PyImport_ImportModule("pdrt.capi.calls");
  PyObject* found = calls ? PyObject_CallMethod(calls, "resolve", "yss", PDRT_CORE, table, prototype) : nullptr;
  void* address = found ? PyLong_AsVoidPtr(found) : nullptr;
  if (!address) {
    PyObject *type, *value, *trace;
    PyErr_Fetch(&type, &value, &trace);
    PyObject* text = value ? PyObject_Str(value) : nullptr;
    const char* reason = text ? PyUnicode_AsUTF8(text) : nullptr;
    fail_to_start(reason ? reason : "an unknown error");
    PyErr_Clear();
    for (PyObject* each : {type, value, trace, text}) Py_XDECREF(each);
  }
  Py_XDECREF(found);
  Py_XDECREF(calls);
  PyGILState_Release(gil);
  return address;
}

}  // namespace pdrt
