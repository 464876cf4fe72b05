#pragma once

#include <map>
#include <string>

#include "sparkd/v1/model.pb.h"

// Decides which of a rank's steps an image can hold, and tells them apart. Pure; any thread.
namespace sparkd::core {

// A step's files, by their paths.
using StepFiles = std::map<std::string, std::string>;

struct StepTraits {
  std::string key;  // Text that changes with the step, and with the recipe's variables that its scripts name.
  // What its scripts name that is outside an image, or differs between ranks. Empty if they name nothing of the kind.
  std::string outside;
};

StepTraits describe_step(const v1::Step& step, const StepFiles& files, const v1::RankSpec& spec);

}  // namespace sparkd::core
