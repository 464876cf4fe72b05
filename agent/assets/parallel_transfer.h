#pragma once

#include "agent/assets/fetch_context.h"
#include "agent/assets/hub_client.h"
#include "agent/assets/model_store.h"

// Fetches files over several streams at once. A stream from a peer carries whole files, since a file is hashed in
// order, and hashing is slower than that stream. These block, and any thread may call them.
namespace sparkd::agent {

struct TransferResult {
  int64_t bytes = 0;  // Discarded bytes are not counted.
  size_t files = 0;
  std::map<std::string, Error> errors;                       // By source: a node's name, or nothing for the Hub.
  std::set<std::pair<std::string, std::string>> mismatched;  // Source and path of each file whose hash did not match.
};

// These three return an error only if a retry would not help, as with a full disk.
Result<TransferResult> copy_from_peers(const FetchContext& context, ModelStore& store, const v1::Manifest& manifest,
                                       const std::vector<v1::Offer>& offers);
Result<TransferResult> copy_from_archive(const FetchContext& context, ModelStore& store, const v1::Manifest& manifest,
                                         const core::Files& files);
Result<TransferResult> download_from_hub(const FetchContext& context, ModelStore& store, const v1::Manifest& manifest,
                                         const core::Files& files, HubClient& hub, RangePool& pool);

// Returns the bytes that have yet to be written, or fails if the disk has no room for them.
Result<uint64_t> check_disk_space(const ModelStore& store, const v1::Manifest& manifest, const core::Files& files);

}  // namespace sparkd::agent
