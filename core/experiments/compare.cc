#include "core/experiments/compare.h"

#include <cmath>
#include <map>
#include <numeric>
#include <set>

#include <boost/math/distributions/students_t.hpp>
#include <boost/random/mersenne_twister.hpp>

#include "core/experiments/experiment.h"
#include "core/experiments/orders.h"
#include "core/plan/changes.h"

namespace sparkd::core {
namespace {

constexpr double kChance = 0.05;
constexpr double kRounding = 1e-9;

Difference difference_of(const std::vector<double>& base, const std::vector<double>& other) {
  Difference difference{summary_of(base), summary_of(other)};
  if (difference.base.mean != 0) difference.ratio = difference.other.mean / difference.base.mean;
  return difference;
}

// Returns half the 95% interval of (other mean - `weight` * base mean), with Welch's degrees of freedom.
double margin_of(const Difference& difference, double weight) {
  const auto freedom = [](const Summary& it) { return static_cast<double>(it.count - 1); };
  const double of_base = std::pow(weight * difference.base.deviation, 2) / freedom(difference.base);
  const double of_other = std::pow(difference.other.deviation, 2) / freedom(difference.other);
  const double variance = of_base + of_other;
  if (!std::isnormal(variance)) return 0;
  const boost::math::students_t distribution(1 / (std::pow(of_base / variance, 2) / freedom(difference.base) +
                                                  std::pow(of_other / variance, 2) / freedom(difference.other)));
  return boost::math::quantile(distribution, 1 - kChance / 2) * std::sqrt(variance);
}

Verdict verdict_of(bool differs, bool better) {
  return !differs ? Verdict::kWithinNoise : better ? Verdict::kBetter : Verdict::kWorse;
}

// Requests that ran together share their luck, so each run counts once.
std::vector<double> by_run(const v1::Figure& figure, uint32_t runs) {
  std::vector<double> all(figure.samples().begin(), figure.samples().end());
  if (runs == 0 || all.size() <= runs) return all;
  std::vector<double> means(runs);
  const auto start = [&](size_t run) { return all.begin() + static_cast<ptrdiff_t>(run * all.size() / runs); };
  for (size_t run = 0; run < runs; ++run) means[run] = summary_of({start(run), start(run + 1)}).mean;
  return means;
}

struct Entry {
  std::vector<double> values;
  std::string doubt;
};
// The test, its concurrency, the figure, and how many of the same came before it.
using Key = std::tuple<std::string, uint32_t, std::string, int>;

std::map<Key, Entry> entries_of(const v1::Variant& variant, std::vector<Key>& order) {
  static const Strings wanted =
      words_of("tokens_per_second e2e_ttft_ms output_throughput median_ttft_ms median_tpot_ms found_share found");
  std::map<Key, Entry> entries;
  for (const v1::Point& point : variant.points()) {
    if (point.state() != v1::Point::MEASURED) continue;
    for (const v1::Row& row : point.rows()) {
      for (const v1::Figure& figure : row.figures()) {
        if (!has(wanted, figure.name()) || figure.samples().empty()) continue;
        Key key{row.test(), row.concurrency(), figure.name(), 0};
        while (entries.contains(key)) ++std::get<3>(key);
        entries[key] = {by_run(figure, point.order().runs()), figure.doubt()};
        if (!has(order, key)) order.push_back(key);
      }
    }
  }
  return entries;
}

std::map<std::string, std::string> facts_of(const v1::Variant& variant) {
  const v1::Setup& setup = variant.setup();
  std::map<std::string, std::set<std::string>> sets;
  for (const v1::Setup::Node& node : setup.nodes()) {
    sets["nodes used"].insert(node.name());
    sets["driver"].insert(node.driver());
    if (node.clock_cap_mhz() > 0) sets["clock cap"].insert(fmt::format("{} MHz", node.clock_cap_mhz()));
  }
  for (const v1::Finding& finding : setup.findings()) sets[finding.subject()].insert(finding.value());
  for (const v1::Point& point : variant.points()) {
    if (point.state() != v1::Point::MEASURED) continue;
    sets[fmt::format("version of {}", name_of(point.order().tool()))].insert(point.tool_version());
    // Flags that decide a test's name are left out, since the table shows them.
    bool counts = false;
    std::string flags;
    for (const std::string& word : point.order().args()) {
      if (word.starts_with("--"))
        counts = !has(
            words_of("--pp --tg --depth --concurrency --max-concurrency --random-input-len --random-output-len"), word);
      if (counts) flags += (flags.empty() ? "" : " ") + word;
    }
    for (const v1::Blob& file : point.order().files()) sets[file.name()].insert(file.digest().substr(0, 12));
    sets[fmt::format("flags of {}", name_of(point.order().tool()))].emplace(trim(flags));
  }
  std::map<std::string, std::string> facts{
      {"model commit", setup.model_commit().substr(0, 12)}, {"network", setup.network()}, {"URL", variant.url()}};
  for (const auto& [name, values] : sets) facts[name] = join({values.begin(), values.end()}, ", ");
  return facts;
}

}  // namespace

Summary summary_of(const std::vector<double>& values) {
  Summary sample{.count = values.size()};
  const auto count = static_cast<double>(std::max<size_t>(values.size(), 1));
  sample.mean = std::accumulate(values.begin(), values.end(), 0.0) / count;
  for (const double value : values) sample.deviation += std::pow(value - sample.mean, 2) / count;
  sample.deviation = std::sqrt(sample.deviation);
  return sample;
}

const char* describe(Verdict verdict) {
  return std::array{"within noise", "better", "worse", "too few runs to tell"}.at(static_cast<size_t>(verdict));
}

Difference compare_means(const std::vector<double>& base, const std::vector<double>& other, bool more_is_better) {
  Difference difference = difference_of(base, other);
  if (base.size() < 2 || other.size() < 2) return difference;
  if (difference.ratio) difference.margin = margin_of(difference, *difference.ratio) / std::abs(difference.base.mean);
  const double gap = difference.other.mean - difference.base.mean;
  difference.verdict = verdict_of(std::abs(gap) > margin_of(difference, 1) + kRounding * std::abs(difference.base.mean),
                                  (gap > 0) == more_is_better);
  return difference;
}

Difference compare_counts(const std::vector<double>& base, const std::vector<double>& other) {
  Difference difference = difference_of(base, other);
  // With fewer than four samples, even all against none could be chance.
  if (std::min(base.size(), other.size()) < 4) return difference;
  std::vector<double> all = base;
  all.insert(all.end(), other.begin(), other.end());
  const double expected = summary_of(all).mean * static_cast<double>(base.size());
  const auto excess = [&] { return std::abs(std::accumulate(all.begin(), all.begin() + std::ssize(base), -expected)); };
  const double seen = excess();
  constexpr int kShuffles = 10000;
  int as_large = 0;
  boost::random::mt19937 random;
  for (int shuffle = 0; shuffle < kShuffles && as_large < kChance * kShuffles; ++shuffle) {
    for (size_t at = 0; at < base.size(); ++at) std::swap(all[at], all[at + random() % (all.size() - at)]);
    as_large += excess() >= seen - kRounding ? 1 : 0;
  }
  const bool differs = as_large < kChance * kShuffles;
  difference.verdict = verdict_of(differs, difference.other.mean > difference.base.mean);
  return difference;
}

std::vector<Comparison> compare_variants(const std::vector<ComparedVariant>& variants) {
  std::vector<Key> order;
  std::vector<std::map<Key, Entry>> all;
  all.reserve(variants.size());
  for (const ComparedVariant& other : variants) all.push_back(entries_of(other.variant, order));
  std::vector<Comparison> comparisons;
  for (const Key& key : order) {
    Comparison& comparison = comparisons.emplace_back(Comparison{std::get<0>(key), std::get<1>(key), std::get<2>(key)});
    for (const std::map<Key, Entry>& entries : all) {
      comparison.samples.emplace_back();
      comparison.differences.emplace_back();
      if (!entries.contains(key)) continue;
      const Entry& entry = entries.at(key);
      comparison.samples.back() = summary_of(entry.values);
      if (!entry.doubt.empty()) comparison.doubt = entry.doubt;
      if (&entries == &all.front() || !all.front().contains(key)) continue;
      const std::vector<double>& base = all.front().at(key).values;
      comparison.differences.back() = comparison.figure.starts_with("found")
                                          ? compare_counts(base, entry.values)
                                          : compare_means(base, entry.values, !comparison.figure.ends_with("_ms"));
    }
  }
  return comparisons;
}

std::string summarize_comparisons(const std::vector<Comparison>& comparisons, size_t other) {
  std::map<Verdict, size_t> counts;
  size_t compared = 0;
  double widest = 1;  // The widest ratio that noise could explain, as a factor either way.
  for (const Comparison& comparison : comparisons) {
    if (!comparison.differences[other]) continue;
    ++counts[comparison.differences[other]->verdict];
    ++compared;
    if (const Difference& it = *comparison.differences[other]; it.verdict == Verdict::kWithinNoise) {
      const auto [low, high] = std::minmax(it.base.mean, it.other.mean);
      if (high > 0) widest = std::max(widest, high / std::max(low, high / 100));
    }
  }
  if (compared == 0) return "They have no test in common.";
  if (counts[Verdict::kTooFewRuns] == compared) return "There are too few runs to tell a difference from noise.";
  constexpr double kNegligible = 1.1;
  const std::string doubt =
      widest <= kNegligible
          ? ""
          : fmt::format(" A figure differs {:.1f}-fold, but the runs scatter too much to tell; measure more runs.",
                        widest);
  if (counts[Verdict::kWithinNoise] == compared)
    return doubt.empty() ? "No difference: every figure is within noise." : "Undecided." + doubt;
  Strings parts;
  for (const auto& [verdict, count] : counts) {
    if (count > 0) parts.push_back(fmt::format("{} {}", count, describe(verdict)));
  }
  const size_t differing = counts[Verdict::kBetter] + counts[Verdict::kWorse];
  const bool by_chance = differing > 0 && static_cast<double>(differing) <= kChance * static_cast<double>(compared);
  return fmt::format("Of {}: {}.{}{}", count_of(compared, "figure"), join(parts, ", "),
                     by_chance ? " Chance alone sets one figure in twenty apart." : "", doubt);
}

Strings describe_differences(const v1::Variant& base, const v1::Variant& other) {
  if (!is_measured(base) || !is_measured(other)) return {};
  Strings lines;
  // sparkd sets the port and the restart budget itself for an engine that it launches.
  if (base.setup().has_launch() && other.setup().has_launch())
    lines = describe_changes(base.setup().launch(), other.setup().launch(), {"flag --port", "max_restarts"});
  if (base.setup().image().identity() != other.setup().image().identity()) lines.emplace_back("the image's content");
  std::map<std::string, std::string> before = facts_of(base);
  std::map<std::string, std::string> after = facts_of(other);
  for (const auto& [name, value] : before) after[name];
  const auto shown = [](const std::string& it) { return it.empty() ? "none" : it; };
  for (const auto& [name, value] : after) {
    if (before[name] != value) lines.push_back(fmt::format("{}: {} -> {}", name, shown(before[name]), shown(value)));
  }
  return lines;
}

}  // namespace sparkd::core
