#include "core/engine/log_rules.h"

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

v1::LogRule phase(const char* name, const char* pattern) {
  return rule(v1::LogRule::PHASE, name, pattern, contains(pattern, R"((\d+)%)") ? "\\1" : "");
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

}  // namespace sparkd::core
