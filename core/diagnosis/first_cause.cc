#include "core/diagnosis/first_cause.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include "core/diagnosis/signatures.h"
#include "core/text/text.h"

namespace sparkd::core {
namespace {

using Testimonies = google::protobuf::RepeatedPtrField<v1::RankFailure>;
using enum Signature::Kind;

struct Suspect {
  const v1::RankFailure* witness = nullptr;
  const v1::Clue* clue = nullptr;
  const Signature* signature = nullptr;

  explicit operator bool() const { return clue != nullptr; }
};

// On any rank, or on `only`.
Suspect earliest(const Testimonies& rank_failures, std::initializer_list<Signature::Kind> kinds,
                 const v1::RankFailure* only = nullptr) {
  Suspect best;
  for (const v1::RankFailure& witness : rank_failures) {
    for (const v1::Clue& clue : witness.clues()) {
      const Signature* signature = find_signature(clue.signature());
      if (signature == nullptr || !has(kinds, signature->kind) || (only != nullptr && only != &witness)) continue;
      if (!best || clue.unix_ns() < best.clue->unix_ns()) best = {&witness, &clue, signature};
    }
  }
  return best;
}

Suspect choose_suspect(const Testimonies& rank_failures, const v1::RankFailure& lead) {
  if (lead.ending() > v1::HANG) return {};
  if (const Suspect cause = earliest(rank_failures, {kCause, kMemory})) return cause;
  const Suspect symptom = earliest(rank_failures, {kSymptom}, lead.ending() == v1::HANG ? nullptr : &lead);
  if (lead.ending() == v1::HANG && !symptom) return {};
  // Another rank's exception is more likely an answer to this one's end, unless this one blames the others.
  const Suspect exception = earliest(rank_failures, {kException}, symptom ? nullptr : &lead);
  return exception && (!symptom || exception.clue->unix_ns() <= symptom.clue->unix_ns()) ? exception : symptom;
}

std::string words_for(const Suspect& suspect) {
  if (suspect.signature->kind != kException || suspect.clue->lines().empty()) return suspect.signature->cause;
  static const RE2 message(R"(([\w.]*[a-z](?:Error|Exception): .*))");
  static const RE2 reason(R"((?:^|[\])] ) +(?:Value error, |Assertion failed, )?(.*?)(?: \[type=|$))");
  const std::string line = printable(*suspect.clue->lines().rbegin());
  std::string words;
  if (suspect.clue->signature() == "setting" && RE2::PartialMatch(line, reason, &words))
    return "it refuses a setting: " + words;
  if (!RE2::PartialMatch(line, message, &words)) words = line;
  return "its log shows " + words;
}

std::string place_of(const v1::RankFailure& witness) {
  return fmt::format("rank {} on {}", witness.rank(), witness.node());
}

}  // namespace

Diagnosis find_first_cause(const Testimonies& rank_failures) {
  const v1::RankFailure& lead = *std::ranges::max_element(rank_failures, {}, &v1::RankFailure::ending);
  Diagnosis found{lead.fault(), lead.ending(), "", lead.node()};
  v1::Fault& fault = found.fault;
  fault.set_kind(v1::Fault::FAILED);
  fault.set_place(place_of(lead) + (fault.place().empty() ? "" : ", " + fault.place()));
  if (fault.output().empty() && !lead.clues().empty()) *fault.mutable_output() = lead.clues().rbegin()->lines();
  const Suspect suspect = choose_suspect(rank_failures, lead);
  if (!suspect) return found;

  found.signature = suspect.signature->id;
  found.node = suspect.witness->node();
  if (suspect.signature->kind == kMemory) found.ending = v1::OUT_OF_MEMORY;
  if (*suspect.signature->remedy != '\0') fault.set_remedy(suspect.signature->remedy);
  *fault.mutable_output() = suspect.clue->lines();
  fault.set_cause(suspect.witness == &lead
                      ? fmt::format("{}: {}", fault.cause(), words_for(suspect))
                      : fmt::format("{}; then {}: {}", words_for(suspect), fault.place(), fault.cause()));
  fault.set_place(place_of(*suspect.witness));
  return found;
}

}  // namespace sparkd::core
