#pragma once

#include "platform/files.h"

// Moves a user's one-node cluster into the machine's services, for `sparkd init`. Needs root; main thread only.
namespace sparkd::cli {

// `local` is the folder in which `sparkd run` keeps the cluster. The engines go on serving. An interrupted move can be
// repeated.
Result<> adopt_local_cluster(const Path& local);

}  // namespace sparkd::cli
