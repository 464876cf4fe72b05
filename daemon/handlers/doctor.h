#pragma once

#include "core/doctor/doctor.h"
#include "daemon/control/control_handle.h"

// The handler of `sparkd doctor`. These functions block, so the loop must not call them.
namespace sparkd::daemon {

// Asks all online nodes for a checkup at once, and waits for none longer than three seconds.
core::DoctorInput gather_checkups(const ControlHandle& control);

Result<v1::Examination> examine_cluster(const ControlHandle& control, const Path& state_folder,
                                        const v1::ExamineRequest& request);

}  // namespace sparkd::daemon
