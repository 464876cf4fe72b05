#pragma once

#include "core/text/text.h"

namespace sparkd::cli {

// Lays out what differs between two revisions: what is changed (~), then added (+), then removed (-), with each flag as
// one would type it. Pure; any thread.
std::string changes_text(const core::Strings& changes);

}  // namespace sparkd::cli
