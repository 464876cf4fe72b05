#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/text/text.h"
#include "sparkd/v1/experiments.pb.h"

// Tests whether benchmark results differ by more than their noise. Pure; any thread.
namespace sparkd::core {

enum class Verdict : unsigned char { kWithinNoise, kBetter, kWorse, kTooFewRuns };
const char* describe(Verdict verdict);

struct Summary {
  double mean = 0;
  double deviation = 0;  // The population's standard deviation.
  size_t count = 0;
};
Summary summary_of(const std::vector<double>& values);

struct Difference {
  Summary base;
  Summary other;
  std::optional<double> ratio;   // The other mean divided by the base's, unless that is 0.
  std::optional<double> margin;  // Half of the ratio's 95% interval.
  Verdict verdict = Verdict::kTooFewRuns;
};

// Compares by Welch's t-test.
Difference compare_means(const std::vector<double>& base, const std::vector<double>& other, bool more_is_better);
// Compares by a permutation test. For samples of 0 and 1, that is Fisher's test.
Difference compare_counts(const std::vector<double>& base, const std::vector<double>& other);

struct ComparedVariant {
  std::string reference;  // The variant's name, as EXPERIMENT/NUMBER.
  v1::Variant variant;
};

// One figure of one test, for each variant. The first variant is the base.
struct Comparison {
  std::string test;
  uint32_t concurrency = 0;
  std::string figure;
  std::string doubt;
  std::vector<std::optional<Summary>> samples;
  std::vector<std::optional<Difference>> differences;  // Unset for the base, and where either variant lacks the figure.
};

// Compares the main figures of every test that any variant has.
std::vector<Comparison> compare_variants(const std::vector<ComparedVariant>& variants);
// Sums up in one sentence how a variant compares with the base.
std::string summarize_comparisons(const std::vector<Comparison>& comparisons, size_t other);
// Lists what differed between the set-ups of two variants.
Strings describe_differences(const v1::Variant& base, const v1::Variant& other);

}  // namespace sparkd::core
