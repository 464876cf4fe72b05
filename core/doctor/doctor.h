#pragma once

#include <chrono>
#include <map>

#include "core/model/host.h"
#include "platform/result.h"
#include "sparkd/v1/checkup.pb.h"

// What is wrong with a cluster, judged from what its nodes say of themselves.
namespace sparkd::core {

struct NodeCheckup {
  Result<v1::Checkup> checkup;
  std::chrono::milliseconds clock_ahead{};  // Of the controller's, by at least this much. Negative if it is behind.
};

struct DoctorInput {
  v1::ClusterStatus status;
  std::map<std::string, NodeCheckup> visits;  // By the name of each node that is online.

  // Those that are online.
  Hosts hosts() const;
  // Empty where the node has not answered.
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
  // A repeat is dropped.
  void add(v1::Check::Level level, const Finding& finding);

  std::vector<v1::Check> all;
};

std::vector<v1::Check> run_checks(const DoctorInput& input);

// The parts of that.
void check_node(const v1::NodeStatus& node, const v1::Checkup& checkup, Checks& checks);
void check_conflicts(const v1::NodeStatus& node, const v1::Checkup& checkup, Checks& checks);
void check_fabric(const DoctorInput& input, Checks& checks);

}  // namespace sparkd::core
