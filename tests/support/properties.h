#pragma once

#include <cstdlib>
#include <sstream>
#include <string>
#include <vector>

#include <gtest/gtest.h>
#include <rapidcheck.h>

namespace sparkd::test {

// Every run tries the same cases, unless SPARKD_SEED asks for others.
inline uint64_t first_seed() {
  const char* text = std::getenv("SPARKD_SEED");
  return text != nullptr ? std::stoull(text) : 1;
}

template <typename Property>
void for_all(Property property, int cases = 300) {
  rc::detail::TestParams parameters;
  parameters.seed = first_seed();
  parameters.maxSuccess = cases;
  const auto result = rc::detail::checkTestable(property, rc::detail::TestMetadata(), parameters);
  std::ostringstream message;
  rc::detail::printResultMessage(result, message);
  EXPECT_TRUE(result.template is<rc::detail::SuccessResult>()) << "SPARKD_SEED=" << parameters.seed << "\n"
                                                               << message.str();
}

// Text made of the given pieces, which reaches deeper into a parser than random bytes do.
inline std::string text_from(const std::vector<std::string>& pieces) {
  std::string text;
  for (const std::string& piece : *rc::gen::container<std::vector<std::string>>(rc::gen::elementOf(pieces)))
    text += piece;
  return text;
}

}  // namespace sparkd::test
