#pragma once

#include <exception>
#include <string>
#include <utility>
#include <vector>

#include <fmt/core.h>
#include <tl/expected.hpp>

// Result<T>, in which every operation that can fail returns its value or an Error. Pure; any thread.
namespace sparkd {

// A failed operation, in words for the user: what went wrong, where, and what to do about it.
struct Error {
  enum class Kind : unsigned char {
    kFailed,
    kBadInput,     // The user must change the request.
    kUnavailable,  // The same request may work later.
  };

  Kind kind = Kind::kFailed;
  std::string cause;
  std::string place;
  std::string remedy;
  std::vector<std::string> output;  // The last lines of whatever failed.
};

template <typename T = void>
using Result = tl::expected<T, Error>;
using Failure = tl::unexpected<Error>;

inline Failure fail(std::string cause, std::string remedy = {}, std::string place = {}) {
  return Failure(Error{Error::Kind::kFailed, std::move(cause), std::move(place), std::move(remedy)});
}

inline Failure bad_input(std::string cause, std::string remedy = {}, std::string place = {}) {
  return Failure(Error{Error::Kind::kBadInput, std::move(cause), std::move(place), std::move(remedy)});
}

inline Failure unavailable(std::string cause, std::string remedy = {}, std::string place = {}) {
  return Failure(Error{Error::Kind::kUnavailable, std::move(cause), std::move(place), std::move(remedy)});
}

// Gives an error this place, unless it has one.
template <typename T>
Result<T> at(const std::string& place, Result<T> result) {
  if (!result && result.error().place.empty()) result.error().place = place;
  return result;
}

// Turns an exception into an error, for work on another thread, where it would be lost or end the program.
template <typename Work>
auto catching(const Work& work) -> decltype(work()) {
  try {
    return work();
  } catch (const std::exception& error) {
    return fail(std::string("the work broke off: ") + error.what(),
                "check that the machine has memory and threads to spare");
  }
}

inline std::string one_line(const Error& error) {
  return error.place.empty() ? error.cause : error.place + ": " + error.cause;
}

namespace detail {
template <typename T>
T take(Result<T>&& result) {
  return *std::move(result);
}
inline void take(Result<>&& /*result*/) {}
}  // namespace detail

}  // namespace sparkd

// Gives the value of a Result, or else returns its error from the enclosing function. Keep TRY out of braced
// initialisers and coroutines: g++ 12 does not destroy the members built before the return.
#define TRY(...) SPARKD_TRY(SPARKD_NUMBERED(try_result_, __COUNTER__), __VA_ARGS__)
#define SPARKD_PASTE(name, number) name##number
#define SPARKD_NUMBERED(name, number) SPARKD_PASTE(name, number)
#define SPARKD_TRY(result, ...)                                           \
  __extension__({                                                         \
    auto result = (__VA_ARGS__);                                          \
    if (!(result)) return ::sparkd::Failure(std::move((result).error())); \
    ::sparkd::detail::take(std::move(result));                            \
  })
