#include "core/diagnosis/first_cause.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include "core/diagnosis/signatures.h"
#include "core/text/text.h"

namespace sparkd::core {
namespace {

using RankFailures = google::protobuf::RepeatedPtrField<v1::RankFailure>;
using enum Signature::Kind;

struct Candidate {
  const v1::RankFailure* failure = nullptr;
  const v1::Clue* clue = nullptr;
  const Signature* signature = nullptr;

  explicit operator bool() const { return clue != nullptr; }
};

// Returns the earliest clue of one of these kinds, on any rank or on `only`.
Candidate earliest(const RankFailures& rank_failures, std::initializer_list<Signature::Kind> kinds,
                   const v1::RankFailure* only = nullptr) {
  Candidate best;
  for (const v1::RankFailure& failure : rank_failures) {
    for (const v1::Clue& clue : failure.clues()) {
      const Signature* signature = find_signature(clue.signature());
      if (signature == nullptr || !has(kinds, signature->kind) || (only != nullptr && only != &failure)) continue;
      if (!best || clue.unix_ns() < best.clue->unix_ns()) best = {&failure, &clue, signature};
    }
  }
  return best;
}

Candidate choose_candidate(const RankFailures& rank_failures, const v1::RankFailure& lead) {
  if (lead.ending() > v1::HANG) return {};
  if (const Candidate cause = earliest(rank_failures, {kCause, kMemory})) return cause;
  const Candidate symptom = earliest(rank_failures, {kSymptom}, lead.ending() == v1::HANG ? nullptr : &lead);
  if (lead.ending() == v1::HANG && !symptom) return {};
  // Another rank's exception is probably a reaction to this rank's end, unless this rank blames the others.
  const Candidate exception = earliest(rank_failures, {kException}, symptom ? nullptr : &lead);
  return exception && (!symptom || exception.clue->unix_ns() <= symptom.clue->unix_ns()) ? exception : symptom;
}

std::string words_for(const Candidate& candidate) {
  if (candidate.signature->kind != kException || candidate.clue->lines().empty()) return candidate.signature->cause;
  static const RE2 message(R"(([\w.]*[a-z](?:Error|Exception): .*))");
  static const RE2 reason(R"((?:^|[\])] ) +(?:Value error, |Assertion failed, )?(.*?)(?: \[type=|$))");
  const std::string line = printable(*candidate.clue->lines().rbegin());
  std::string words;
  if (candidate.clue->signature() == "setting" && RE2::PartialMatch(line, reason, &words))
    return "it refuses a setting: " + words;
  if (!RE2::PartialMatch(line, message, &words)) words = line;
  return "its log shows " + words;
}

std::string place_of(const v1::RankFailure& failure) {
  return fmt::format("rank {} on {}", failure.rank(), failure.node());
}

}  // namespace

Diagnosis find_first_cause(const RankFailures& rank_failures) {
  const v1::RankFailure& lead = *std::ranges::max_element(rank_failures, {}, &v1::RankFailure::ending);
  Diagnosis found{lead.fault(), lead.ending(), "", lead.node()};
  v1::Fault& fault = found.fault;
  fault.set_kind(v1::Fault::FAILED);
  fault.set_place(place_of(lead) + (fault.place().empty() ? "" : ", " + fault.place()));
  if (fault.output().empty() && !lead.clues().empty()) *fault.mutable_output() = lead.clues().rbegin()->lines();
  const Candidate candidate = choose_candidate(rank_failures, lead);
  if (!candidate) return found;

  found.signature = candidate.signature->id;
  found.node = candidate.failure->node();
  if (candidate.signature->kind == kMemory) found.ending = v1::OUT_OF_MEMORY;
  if (*candidate.signature->remedy != '\0') fault.set_remedy(candidate.signature->remedy);
  *fault.mutable_output() = candidate.clue->lines();
  fault.set_cause(candidate.failure == &lead
                      ? fmt::format("{}: {}", fault.cause(), words_for(candidate))
                      : fmt::format("{}; then {}: {}", words_for(candidate), fault.place(), fault.cause()));
  fault.set_place(place_of(*candidate.failure));
  return found;
}

}  // namespace sparkd::core
