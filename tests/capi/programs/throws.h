#pragma once
#include <stdexcept>
#include <string>

#include "check.h"

template <typename Action>
std::string message_of(Action action) {
  try {
    action();
  } catch (const std::runtime_error& error) {
    return error.what();
  }
  return "";
}

#define CHECK_THROWS(statement, words) CHECK(message_of([&] { statement; }).find(words) != std::string::npos)
