#include "core/engine/log_rules.h"

#include "core/model/startup.h"
#include "core/text/text.h"

namespace sparkd::core {
namespace {

v1::LogRule rule(v1::LogRule::Kind kind, const char* subject, const char* pattern, const char* value) {
  v1::LogRule made;
  made.set_kind(kind);
  made.set_subject(subject);
  made.set_pattern(pattern);
  made.set_value(value);
  return made;
}

}  // namespace

v1::LogRule phase(const char* name, std::optional<v1::StartPhase> in_ledger, const char* pattern) {
  v1::LogRule made = rule(v1::LogRule::PHASE, name, pattern, contains(pattern, R"((\d+)%)") ? "\\1" : "");
  if (in_ledger) made.set_start_phase(*in_ledger);
  return made;
}

v1::LogRule choice(const char* subject, const char* pattern, const char* value) {
  return rule(v1::LogRule::CHOICE, subject, pattern, value);
}

v1::LogRule fallback(const char* subject, const char* pattern, const char* value) {
  return rule(v1::LogRule::FALLBACK, subject, pattern, value);
}

LogRules nccl_rules() {
  return {fallback(kNcclNetworkSubject, "NCCL INFO Using network Socket", "TCP, not RDMA"),
          choice(kNcclNetworkSubject, R"(NCCL INFO Using network (\S+))")};
}

LogRules fast_start_rules() {
  LogRules rules{choice(kStartSubject, "^sparkd: (fast start, .*)"),
                 choice(kStartSubject, "^sparkd: ((?:plain start|nothing is parked), .*)"),
                 choice(kStartSubject, "sparkd: (a child imports the engine again, .*)")};
  rules.front().set_start_phase(v1::SETUP);
  rules.back().set_start_phase(v1::IMPORTS);
  return rules;
}

}  // namespace sparkd::core
