#pragma once

#include <string>

#include "sparkd/v1/model.pb.h"

namespace sparkd::core {

struct Diagnosis {
  v1::Fault fault;  // Its remedy may be empty.
  v1::Ending ending = v1::CRASH;
  std::string signature;
  std::string node;
};

// What went wrong first, on any rank. The first failure must have a fault.
Diagnosis find_first_cause(const google::protobuf::RepeatedPtrField<v1::RankFailure>& rank_failures);

}  // namespace sparkd::core
