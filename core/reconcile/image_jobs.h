#pragma once

#include "core/model/cluster.h"

// Places the jobs that build or bake an image. Pure; any thread.
namespace sparkd::core {

// Returns how many compilers fit into so much free memory.
uint32_t compilers_for(uint64_t free_bytes);

// Gives a job that makes an image its node and its parallelism. `bundle` has a build's source. Returns any warnings.
Result<Strings> place_image_job(const Cluster& cluster, const std::string& name, const v1::Bundle& bundle,
                                v1::Launch& launch);

// Returns the ids of the nodes that are to have the image which `maker` has made, that node first.
Strings nodes_for_image(const Cluster& cluster, const std::string& maker, const v1::NewImage& image);

}  // namespace sparkd::core
