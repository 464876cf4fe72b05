#pragma once

#include <string>

#include "sparkd/v1/model.pb.h"

// Finds the root cause among the failures of an attempt's ranks. Pure; any thread.
namespace sparkd::core {

struct Diagnosis {
  v1::Fault fault;  // The remedy may be empty.
  v1::Ending ending = v1::CRASH;
  std::string signature;
  std::string node;
  google::protobuf::RepeatedPtrField<v1::Incident::Line> deciding_lines;
};

// Returns what went wrong first, on any rank. The first failure must have a fault.
Diagnosis find_first_cause(const google::protobuf::RepeatedPtrField<v1::RankFailure>& rank_failures);

}  // namespace sparkd::core
