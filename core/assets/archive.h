#pragma once

#include <map>

#include "core/text/text.h"
#include "platform/result.h"
#include "sparkd/v1/assets.pb.h"

// Decides how a model moves to an archive, and what comes back from it. Pure; any thread.
namespace sparkd::core {

// Tells whether an index that was read from a disk has a format, and names nothing outside its snapshots.
bool is_sound(const v1::ArchiveIndex& index);

// Adds a node's snapshots and refs to the index. An edit that another node has just added, as `just_added` tells, is
// not undone. Returns the earlier files that others have replaced.
std::vector<v1::File> add_to_index(v1::ArchiveIndex& index, const v1::ArchiveIndex& added,
                                   const v1::ArchiveIndex& just_added);

// Returns the path of a file of `own` that the index does not have with that commit and content, or "".
std::string first_not_in(const v1::ArchiveIndex& index, const v1::ArchiveIndex& own);

// Describes the snapshot that the model's revision stands for. The result is empty if the index has no such weights.
v1::LocalAsset describe_archived(const v1::ArchiveIndex& index, const v1::Model& model);

// Returns the step of each node that has one to take, from what each has seen. The keys are the nodes' names.
Result<std::map<std::string, v1::ArchiveRequest::Step>> plan_archiving(
    const std::map<std::string, v1::ArchiveReply>& seen, const std::string& model, const std::string& folder);

}  // namespace sparkd::core
