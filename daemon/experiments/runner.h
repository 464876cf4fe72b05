#pragma once

#include <thread>

#include "daemon/experiments/context.h"

namespace sparkd::daemon {

// Runs the stored experiments on a thread of its own, one after another, since each would disturb the next. It must be
// destroyed before the controller. Their jobs keep running then, and the next runner picks them up.
class ExperimentRunner {
 public:
  explicit ExperimentRunner(const ExperimentServices& services);

 private:
  std::jthread thread_;
};

}  // namespace sparkd::daemon
