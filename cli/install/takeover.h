#pragma once

#include "platform/files.h"

namespace sparkd::cli {

// Makes the one-node cluster that `sparkd run` keeps in `local` the machine's own. Its engines go on serving. An
// interrupted takeover can be repeated.
Result<> take_over(const Path& local);

}  // namespace sparkd::cli
