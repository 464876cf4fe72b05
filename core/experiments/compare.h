#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/text/text.h"
#include "sparkd/v1/experiments.pb.h"

// Whether two sets of measurements differ by more than their own scatter.
namespace sparkd::core {

enum class Verdict : unsigned char { kWithinNoise, kBetter, kWorse, kTooFewRuns };
const char* describe(Verdict verdict);

struct Summary {
  double mean = 0;
  double deviation = 0;  // As of a population.
  size_t count = 0;
};
Summary summary_of(const std::vector<double>& values);

struct Difference {
  Summary base;
  Summary other;
  std::optional<double> ratio;   // Other to base. None where the base is 0.
  std::optional<double> margin;  // Half of the ratio's 95% interval.
  Verdict verdict = Verdict::kTooFewRuns;
};

// By Welch's t-test.
Difference compare_means(const std::vector<double>& base, const std::vector<double>& other, bool more_is_better);
// By how often shuffling the samples between the two gives as large a gap. For 0s and 1s, that is Fisher's test.
Difference compare_counts(const std::vector<double>& base, const std::vector<double>& other);

struct ComparedVariant {
  std::string reference;  // EXPERIMENT/NUMBER
  v1::Variant variant;
};

// One figure of one test, for each entrant. The first entrant is the base.
struct Comparison {
  std::string test;
  uint32_t concurrency = 0;
  std::string figure;
  std::string doubt;
  std::vector<std::optional<Summary>> samples;
  std::vector<std::optional<Difference>> differences;  // None for the base, and where either lacks the figure.
};

// The main figures of every test that any entrant has.
std::vector<Comparison> compare_variants(const std::vector<ComparedVariant>& variants);
// In one sentence.
std::string summarize_comparisons(const std::vector<Comparison>& comparisons, size_t other);
// What was not the same for the two, in words.
Strings describe_differences(const v1::Variant& base, const v1::Variant& other);

}  // namespace sparkd::core
