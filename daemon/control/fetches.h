#pragma once

#include <map>
#include <string>

#include "core/assets/fetch_scope.h"

namespace sparkd::daemon {

// What the controller remembers about the downloads and copies under way. The controller's loop owns it.
struct Fetches {
  // The commit that a model's branch named when `node` first asked.
  struct PinnedCommit {
    std::string node;
    std::string commit;
  };

  core::Pulls pulls;
  std::map<std::pair<std::string, std::string>, PinnedCommit> commits;  // The key is a fetch's id and a model.
};

}  // namespace sparkd::daemon
