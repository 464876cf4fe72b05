#pragma once

#include <optional>
#include <string>

#include "cli/connection/client.h"
#include "core/derive/hub.h"

// Opens a model's files on the Hub or on this machine, for its metadata. The functions block; main thread only.
namespace sparkd::cli {

// Reads through the cluster if there is one, since its nodes have the mirror and the token. Otherwise it reads with
// this process's HF_ENDPOINT and token. While the Hub cannot be reached, it gives what it read last time.
core::ReadHub hub_reader(const std::optional<Client>& client, bool offline);

Result<core::ModelFiles> open_folder(const Path& folder);

// Returns the model's snapshot in this user's Hugging Face cache, if it looks whole.
std::optional<core::ModelFiles> open_cached(const v1::Model& model);

}  // namespace sparkd::cli
