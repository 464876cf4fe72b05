#include "core/diagnosis/first_cause.h"

#include <fmt/core.h>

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

// Returns the earliest clue that passes the test, on any rank.
template <typename Test>
Candidate earliest(const RankFailures& rank_failures, Test test) {
  Candidate best;
  for (const v1::RankFailure& failure : rank_failures) {
    for (const v1::Clue& clue : failure.clues()) {
      const Candidate it{&failure, &clue, find_signature(clue.signature())};
      if (it.signature != nullptr && test(it) && (!best || clue.unix_ns() < best.clue->unix_ns())) best = it;
    }
  }
  return best;
}

Candidate choose_candidate(const RankFailures& rank_failures, const v1::RankFailure& lead) {
  if (lead.ending() > v1::HANG) return {};
  const bool hangs = lead.ending() == v1::HANG;
  const Candidate symptom = earliest(rank_failures, [&](const Candidate& it) {
    return it.signature->kind >= kSymptom && (hangs || it.failure == &lead);
  });
  const int64_t last_words_ns = lead.clues().empty() ? 0 : lead.clues().rbegin()->unix_ns();
  const Candidate cause = earliest(rank_failures, [&](const Candidate& it) {
    if (it.signature->kind <= kMemory) return true;
    const bool is_line = it.clue->signature() == "error";
    if (it.signature->kind >= kSymptom || (is_line && hangs)) return false;
    // An error that comes after this rank's end, or after it has blamed another, is probably a reaction.
    if (symptom) return it.clue->unix_ns() <= symptom.clue->unix_ns() && (!is_line || it.failure == &lead);
    return it.failure == &lead || hangs || (!is_line && it.clue->unix_ns() <= last_words_ns);
  });
  return cause ? cause : symptom;
}

std::string words_for(const Signature& signature, const v1::Clue& clue) {
  const bool has_root = !clue.root().empty() || clue.lines().empty();
  return replace_all(signature.cause, "{}", has_root ? clue.root() : printable(*clue.lines().rbegin()));
}

std::string place_of(const v1::RankFailure& failure) {
  return fmt::format("rank {} on {}", failure.rank(), failure.node());
}

// A clue's last line is its error. The chosen clue comes first, and each other rank's is the last that it logged.
void add_deciding_lines(const RankFailures& rank_failures, const Candidate& chosen, Diagnosis& found) {
  const auto add = [&](const v1::RankFailure& failure, const v1::Clue& clue) {
    if (clue.lines().empty()) return;
    v1::Incident::Line& line = *found.deciding_lines.Add();
    line.set_rank(failure.rank());
    line.set_text(*clue.lines().rbegin());
  };
  if (chosen) add(*chosen.failure, *chosen.clue);
  for (const v1::RankFailure& failure : rank_failures) {
    const auto& clues = failure.clues();
    const auto last =
        std::find_if(clues.rbegin(), clues.rend(), [](const v1::Clue& it) { return !it.signature().empty(); });
    if (&failure != chosen.failure && last != clues.rend()) add(failure, *last);
  }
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
  add_deciding_lines(rank_failures, candidate, found);
  if (!candidate) {
    // A process that a signal ends may have said nothing.
    const Signature* signal = match_signature(fault.cause());
    if (signal != nullptr && signal->kind == kSignal && fault.remedy().empty()) {
      found.signature = signal->id;
      fault.set_remedy(signal->remedy);
    }
    return found;
  }

  found.signature = candidate.signature->id;
  found.node = candidate.failure->node();
  if (candidate.signature->kind == kMemory) found.ending = v1::OUT_OF_MEMORY;
  const std::string remedy = candidate.clue->remedy().empty() ? candidate.signature->remedy : candidate.clue->remedy();
  if (!remedy.empty()) fault.set_remedy(remedy);
  const std::string words = words_for(*candidate.signature, *candidate.clue);
  *fault.mutable_output() = candidate.clue->lines();
  fault.set_cause(candidate.failure == &lead ? fmt::format("{}: {}", fault.cause(), words)
                                             : fmt::format("{}; then {}: {}", words, fault.place(), fault.cause()));
  fault.set_place(place_of(*candidate.failure));
  return found;
}

}  // namespace sparkd::core
