#include "core/optimize/load.h"

#include <array>
#include <cmath>
#include <queue>

namespace sparkd::core {
namespace {

using Entries = std::vector<const v1::RequestEntry*>;

constexpr size_t kSampleSize = 32;

struct LoadProfile {
  const char* name;
  uint32_t concurrency;
  uint32_t prompt_tokens;
  uint32_t shared_tokens;
  uint32_t reply_tokens;
};
constexpr auto kLoadProfiles = std::to_array<LoadProfile>({
    {"chat", 8, 600, 300, 150},
    {"coding-agent", 4, 24000, 22000, 300},
    {"batch", 64, 1000, 0, 200},
});

// All requests are near the mean reply, and share the mean prefix. A trial has time for only a few for each client, and
// one long reply among those would have it measure a single stream.
void add_request(v1::Load& load, double fresh, double shared, double reply) {
  constexpr std::array kScales{1.0, 1.15, 0.85, 1.0};
  const auto whole = [](double tokens) { return static_cast<uint32_t>(std::lround(std::min(tokens, 1e9))); };
  const double scale = kScales.at(load.requests_size() % kScales.size());
  v1::Load::Request& request = *load.add_requests();
  request.set_shared_tokens(whole(shared));
  request.set_prompt_tokens(std::max(1U, whole(shared) + whole(fresh)));
  request.set_reply_tokens(whole(reply * scale));
}

v1::Load load_of(const LoadProfile& profile, v1::Optimization::Objective objective) {
  v1::Load load;
  load.set_profile(profile.name);
  load.set_concurrency(objective == v1::Optimization::LATENCY ? 1 : profile.concurrency);
  load.set_peak_concurrency(profile.concurrency);
  for (const double scale : {1.0, 0.75, 1.25, 1.0})
    add_request(load, (profile.prompt_tokens - profile.shared_tokens) * scale, profile.shared_tokens,
                profile.reply_tokens);
  return load;
}

// Returns how many requests were under way as each one arrived, itself included, in rising order. Requests that arrive
// within a moment of each other count as one burst.
std::vector<uint32_t> crowds_of(Entries entries) {
  constexpr int64_t kBurstMs = 100;
  std::ranges::sort(entries, {}, &v1::RequestEntry::unix_ms);
  std::priority_queue<int64_t, std::vector<int64_t>, std::greater<>> ends;
  std::vector<uint32_t> crowds;
  size_t burst = 0;
  for (const v1::RequestEntry* entry : entries) {
    while (!ends.empty() && ends.top() <= entry->unix_ms()) ends.pop();
    // The time is rounded down, so that a client's next request does not seem to overlap its last.
    ends.push(entry->unix_ms() + static_cast<int64_t>(entry->seconds() * 980));
    if (ends.size() == 1 || entry->unix_ms() - entries[burst]->unix_ms() > kBurstMs) burst = crowds.size();
    crowds.push_back(static_cast<uint32_t>(ends.size()));
    std::fill(crowds.begin() + static_cast<ptrdiff_t>(burst), crowds.end(), std::max(crowds[burst], crowds.back()));
  }
  std::ranges::sort(crowds);
  return crowds;
}

// The new parts of the prompts come from all over their range. The median comes first, then the quartiles, and so on,
// so that a trial with time for only a few still has typical ones.
v1::Load load_of(const Entries& entries, v1::Optimization::Objective objective) {
  v1::Load load;
  const std::vector<uint32_t> crowds = crowds_of(entries);
  load.set_concurrency(crowds[crowds.size() * (objective == v1::Optimization::LATENCY ? 5 : 9) / 10]);
  load.set_peak_concurrency(crowds.back());
  std::vector<double> fresh;
  double shared = 0;
  double replies = 0;
  for (const v1::RequestEntry* it : entries) {
    const auto prompt = static_cast<double>(it->tokens().prompt());
    const double seen =
        std::min(prompt, std::max(static_cast<double>(it->tokens().cached()), it->repeated_ratio() * prompt));
    fresh.push_back(prompt - seen);
    shared += seen;
    replies += static_cast<double>(std::min<uint64_t>(it->tokens().completion(), kMaxReplyTokens));
  }
  std::ranges::sort(fresh);
  const auto count = static_cast<double>(entries.size());
  for (size_t parts = 2; parts <= kSampleSize; parts *= 2) {
    for (size_t part = 1; part < parts; part += 2)
      add_request(load, fresh[fresh.size() * part / parts], shared / count, replies / count);
  }
  return load;
}

// The job only estimates a text's tokens, so a quarter of the context stays free.
void fit_request(v1::Load::Request& request, uint32_t context_tokens) {
  const uint32_t room = context_tokens / 4 * 3;
  request.set_reply_tokens(std::max(1U, std::min({request.reply_tokens(), kMaxReplyTokens, room / 3})));
  const uint32_t prompt = std::min(request.prompt_tokens(), room - std::min(room, request.reply_tokens()));
  request.set_shared_tokens(
      static_cast<uint32_t>(uint64_t{request.shared_tokens()} * prompt / request.prompt_tokens()));
  request.set_prompt_tokens(prompt);
}

}  // namespace

Strings profile_names() {
  Strings names;
  for (const LoadProfile& it : kLoadProfiles) names.emplace_back(it.name);
  return names;
}

Result<v1::Load> choose_load(const v1::Optimization::Request& request, std::span<const v1::RequestEntry> history,
                             const Strings& replicas, uint32_t context_tokens) {
  constexpr uint32_t kOk = 200;
  Entries entries;
  for (const v1::RequestEntry& it : history) {
    if (has(replicas, it.replica()) && it.status() == kOk && it.error().empty() && it.tokens().prompt() > 0 &&
        it.tokens().completion() > 0)
      entries.push_back(&it);
  }
  const std::string name = request.profile().empty() ? kLoadProfiles.front().name : request.profile();
  const auto* const profile = std::ranges::find(kLoadProfiles, name, &LoadProfile::name);
  if (profile == kLoadProfiles.end())
    return bad_input(fmt::format("there is no profile `{}`{}", name, did_you_mean(name, profile_names())),
                     "give one of " + join(profile_names(), ", "), "--profile");
  v1::Load load = request.profile().empty() && entries.size() >= kMinHistoryRequests
                      ? load_of(entries, request.objective())
                      : load_of(*profile, request.objective());
  load.set_history_requests(static_cast<uint32_t>(entries.size()));
  load.set_concurrency(
      std::min(request.concurrency() > 0 ? request.concurrency() : load.concurrency(), kMaxLoadConcurrency));
  load.set_peak_concurrency(std::clamp(load.peak_concurrency(), load.concurrency(), kMaxLoadConcurrency));
  for (v1::Load::Request& it : *load.mutable_requests())
    fit_request(it, context_tokens > 0 ? context_tokens : kAssumedContext);
  return load;
}

v1::Load::Request mean_request(const v1::Load& load) {
  const auto mean = [&](auto field) {
    double sum = 0;
    for (const v1::Load::Request& it : load.requests()) sum += (it.*field)();
    return static_cast<uint32_t>(std::lround(sum / std::max(1, load.requests_size())));
  };
  v1::Load::Request request;
  request.set_prompt_tokens(mean(&v1::Load::Request::prompt_tokens));
  request.set_shared_tokens(mean(&v1::Load::Request::shared_tokens));
  request.set_reply_tokens(mean(&v1::Load::Request::reply_tokens));
  return request;
}

}  // namespace sparkd::core
