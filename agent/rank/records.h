#pragma once

#include <string>
#include <vector>

#include "platform/files.h"
#include "sparkd/v1/model.pb.h"

namespace sparkd::agent {

// A folder for each group that has a rank on this node, with its record in it.
class Records {
 public:
  explicit Records(Path folder) : folder_(std::move(folder)) {}

  // A record that is damaged, or from a later version, is an error: its rank may be running.
  Result<std::vector<v1::RankRecord>> load() const;
  Result<> save(v1::RankRecord record) const;
  Path folder_of(const std::string& group) const { return folder_ / group; }

 private:
  Path folder_;
};

}  // namespace sparkd::agent
