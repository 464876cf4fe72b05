#pragma once

#include "agent/assets/job.h"
#include "agent/assets/ledger.h"
#include "agent/docker/images.h"

namespace sparkd::agent {

// The image that the node has for the asset: the pinned one, or else the one of that name.
Result<std::optional<Image>> held_image(DockerApi& docker, Ledgers& ledgers, const v1::Asset::Image& wanted);

// Returns once the node has the image that the cluster agrees on. The pin's id is a name to start it by.
Result<v1::ImagePin> supply_image(const Job& job, DockerApi& docker, Ledgers& ledgers);

std::shared_ptr<Ledger> ledger_of(Ledgers& ledgers, const Image& image);

}  // namespace sparkd::agent
