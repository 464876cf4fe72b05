#pragma once

#include <stdexcept>
#include <string>
#include <utility>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "platform/result.h"

namespace sparkd::test {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

// Returns the value. An error fails the test.
template <typename T>
T must(Result<T> result) {
  if (!result) throw std::runtime_error(one_line(result.error()));
  return detail::take(std::move(result));
}

// Returns "place: cause; remedy", or "no error".
template <typename T>
std::string error_of(const Result<T>& result) {
  return result ? "no error" : one_line(result.error()) + "; " + result.error().remedy;
}

}  // namespace sparkd::test
