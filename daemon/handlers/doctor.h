#pragma once

#include "core/doctor/doctor.h"
#include "daemon/control/controller.h"

// Not for the loop's thread.
namespace sparkd::daemon {

// Asks all nodes at once, and waits for none longer than three seconds.
core::DoctorInput visit_nodes(Controller& controller);

Result<v1::Examination> examine_cluster(Controller& controller, const v1::ExamineRequest& request);

}  // namespace sparkd::daemon
