#pragma once

#include "core/paste/container.h"

// Enters a script's `docker run` and `docker exec` statements in its listing. Pure; any thread.
namespace sparkd::core {

// One statement, with the script's state at that point.
struct DockerCall {
  Strings words;
  size_t verb = 0;  // The index of `run` or `exec` in the words.
  Variables variables;
  std::string folder;
  std::string place;
};

void add_container(const DockerCall& call, const Surroundings& around, Listing& listing);

// A script may start a container that only waits, and then the engine in it. Any other step there gets a note. Returns
// false if the call is not understood.
bool enter_container(const DockerCall& call, const Surroundings& around, Listing& listing);

}  // namespace sparkd::core
