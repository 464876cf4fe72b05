#pragma once

#include "agent/assets/hub.h"
#include "agent/assets/job.h"
#include "agent/assets/shelf.h"

// Bringing files in over several streams at once. Each stream carries whole files: a file's hash has to be worked out
// in order, and that is slower than one stream is.
namespace sparkd::agent {

struct Haul {
  int64_t bytes = 0;  // Less those that were thrown away.
  size_t files = 0;
  std::map<std::string, Error> troubles;                // By source: a node's name, or nothing for the Hub.
  std::set<std::pair<std::string, std::string>> wrong;  // Source and path of each file whose hash did not match.
};

// An error is one that trying again would not mend, such as a full disk.
Result<Haul> haul_from_peers(const Job& job, Shelf& shelf, const v1::Manifest& manifest,
                             const std::vector<v1::Offer>& offers);
Result<Haul> haul_from_hub(const Job& job, Shelf& shelf, const v1::Manifest& manifest, const core::Files& files,
                           Hub& hub);

// How much has yet to be written. It fails if the disk has no room for that.
Result<uint64_t> check_room(const Shelf& shelf, const v1::Manifest& manifest, const core::Files& files);

}  // namespace sparkd::agent
