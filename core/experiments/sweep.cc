#include "core/experiments/sweep.h"

#include "core/experiments/experiment.h"
#include "core/model/secrets.h"

namespace sparkd::core {
namespace {

Strings split_values(const std::string& text) {
  Strings values(1);
  int depth = 0;
  bool quoted = false;
  bool escaped = false;
  for (const char letter : text) {
    if (letter == '"' && !escaped) quoted = !quoted;
    escaped = quoted && letter == '\\' && !escaped;
    if (!quoted) depth += letter == '{' || letter == '[' ? 1 : letter == '}' || letter == ']' ? -1 : 0;
    if (letter == ',' && depth <= 0 && !quoted) {
      values.emplace_back();
    } else {
      values.back() += letter;
    }
  }
  return values;
}

bool ran_short(const v1::Point& point) {
  return point.observed().guard_warnings() + point.observed().guard_kills() > 0 ||
         (point.has_ending() && has(std::array{v1::OUT_OF_MEMORY, v1::GUARD, v1::UNCLEAN_REBOOT}, point.ending()));
}

// Further requests are taken to cost what the last ones did.
std::optional<std::string> memory_reason(const v1::Point* before, const v1::Point& last, uint32_t next) {
  if (!last.observed().has_least_headroom_bytes()) return std::nullopt;
  const uint32_t level = last.order().concurrency();
  const auto headroom = static_cast<double>(last.observed().least_headroom_bytes());
  double cost = 0;
  if (before != nullptr && before->observed().has_least_headroom_bytes())
    cost = (static_cast<double>(before->observed().least_headroom_bytes()) - headroom) /
           (level - before->order().concurrency());
  if (headroom - std::max(cost, 0.0) * (next - level) >= kMinHeadroom) return std::nullopt;
  return fmt::format("at concurrency {}, only {} was left above the memory floor, and {} would leave less than {}",
                     level, memory_text(static_cast<uint64_t>(std::max(headroom, 0.0))), next,
                     memory_text(kMinHeadroom));
}

// Returns the largest relative gain in generation speed over the points' tests.
std::optional<double> gain(const v1::Point& before, const v1::Point& after) {
  std::optional<double> best;
  for (const v1::Row& row : after.rows()) {
    const auto earlier = std::ranges::find(before.rows(), row.test(), &v1::Row::test);
    if (!row.generates() || earlier == before.rows().end() || !earlier->generates() || earlier->figures(0).mean() <= 0)
      continue;
    best = std::max(best.value_or(-1), row.figures(0).mean() / earlier->figures(0).mean() - 1);
  }
  return best;
}

}  // namespace

Result<std::vector<std::pair<std::string, Strings>>> parse_sweeps(const Strings& sweeps, const std::string& flag) {
  std::vector<std::pair<std::string, Strings>> axes;
  for (const std::string& sweep : sweeps) {
    const size_t equals = sweep.find('=');
    const std::string key(trim(std::string_view(sweep).substr(0, equals)));
    if (equals == std::string::npos || key.empty())
      return bad_input(fmt::format("`{}` has no name or no values", sweep), "write it as KEY=A,B", flag);
    if (is_secret_variable(replace_all(replace_all(key, "-", "_"), ".", "_")))
      return bad_input(key + " is a secret, and the values that are tried are shown in the results", "set it with -o",
                       flag);
    const auto known = std::ranges::find(axes, key, [](const auto& it) { return it.first; });
    Strings& values = (known != axes.end() ? *known : axes.emplace_back(key, Strings())).second;
    for (const std::string& value : split_values(sweep.substr(equals + 1))) values.emplace_back(trim(value));
    if (values.back().empty())
      return bad_input(fmt::format("the last value of `{}` is empty", key),
                       "end with a value; an empty one may come first", flag);
    if (values.size() > kMaxVariants)
      return bad_input(fmt::format("`{}` has more than {} values", key, kMaxVariants), "give fewer", flag);
  }
  return axes;
}

Result<std::vector<Strings>> combine_sweeps(const Strings& sweeps) {
  std::vector<Strings> all(1);
  for (const auto& [key, values] : TRY(parse_sweeps(sweeps, "--sweep"))) {
    if (all.size() * values.size() > kMaxVariants)
      return bad_input(fmt::format("there are more than {} variants", kMaxVariants), "give fewer values", "--sweep");
    for (const Strings& each : std::exchange(all, {})) {
      for (const std::string& value : values) all.emplace_back(each).push_back(fmt::format("{}={}", key, value));
    }
  }
  return all;
}

std::optional<std::string> reason_to_skip(const v1::Variant& variant, int index, bool stops_at_knee) {
  const v1::Point::Order& order = variant.points(index).order();
  std::map<uint32_t, const v1::Point*> below;
  for (const v1::Point& point : variant.points()) {
    const v1::Point::Order& other = point.order();
    if (other.tool() != order.tool() || other.series() != order.series() || other.concurrency() == 0 ||
        other.concurrency() >= order.concurrency())
      continue;
    if (ran_short(point)) return fmt::format("memory ran short at concurrency {}", other.concurrency());
    if (point.state() == v1::Point::MEASURED) below[other.concurrency()] = &point;
  }
  if (below.empty()) return std::nullopt;
  const v1::Point& last = *below.rbegin()->second;
  const v1::Point* before = below.size() > 1 ? std::next(below.rbegin())->second : nullptr;
  if (auto reason = memory_reason(before, last, order.concurrency())) return reason;
  const std::optional<double> gained = stops_at_knee && before != nullptr ? gain(*before, last) : std::nullopt;
  if (!gained || *gained >= kMinGain) return std::nullopt;
  return fmt::format("past the knee: from concurrency {} to {}, generation changed by {:+.0f}%",
                     before->order().concurrency(), last.order().concurrency(), *gained * 100);
}

}  // namespace sparkd::core
