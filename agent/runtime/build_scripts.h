#pragma once

#include "platform/files.h"

namespace sparkd::agent {

// Writes the scripts of payload/build into the folder `build` of a control directory. Blocks; any thread but the loop.
Result<> write_build_scripts(const Path& control_dir);

}  // namespace sparkd::agent
