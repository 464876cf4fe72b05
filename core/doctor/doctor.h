#pragma once

#include <chrono>
#include <map>

#include "core/model/host.h"
#include "platform/result.h"
#include "sparkd/v1/checkup.pb.h"

// The checks of `sparkd doctor`, made from what the nodes report about themselves. Pure; any thread.
namespace sparkd::core {

struct NodeCheckup {
  Result<v1::Checkup> checkup;
  // The least by which the node's clock is ahead of the controller's. Negative if it is behind.
  std::chrono::milliseconds clock_ahead{};
};

struct DoctorInput {
  v1::ClusterStatus status;
  std::map<std::string, NodeCheckup> visits;  // One for each online node, keyed by name.

  // Returns an empty checkup if the node has not answered.
  const v1::Checkup& checkup_of(const std::string& node) const;
};

class Checks {
 public:
  struct Finding {
    const char* id;
    std::string subject;
    std::string message;
    std::string evidence;
    std::string remedy;
  };

  void ok(const char* id, const std::string& subject, const std::string& message) {
    add(v1::Check::OK, {id, subject, message});
  }
  void warn(const Finding& finding) { add(v1::Check::WARNING, finding); }
  void error(const Finding& finding) { add(v1::Check::ERROR, finding); }
  // Drops a finding that repeats an earlier one.
  void add(v1::Check::Level level, const Finding& finding);

  std::vector<v1::Check> all;
};

std::vector<v1::Check> run_checks(const DoctorInput& input);

// These three are the parts of run_checks.
void check_node(const v1::NodeStatus& node, const v1::Checkup& checkup, Checks& checks);
void check_conflicts(const v1::NodeStatus& node, const v1::Checkup& checkup, Checks& checks);
void check_fabric(const DoctorInput& input, Checks& checks);

}  // namespace sparkd::core
