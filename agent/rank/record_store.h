#pragma once

#include <string>
#include <vector>

#include "platform/files.h"
#include "sparkd/v1/model.pb.h"

namespace sparkd::agent {

// Stores each rank's record, in a folder for its group. Any thread but the loop may call it.
class RecordStore {
 public:
  explicit RecordStore(Path folder) : folder_(std::move(folder)) {}

  // A record that is damaged, or from a later version, is an error: its rank may be running.
  Result<std::vector<v1::RankRecord>> load() const;
  Result<> save(v1::RankRecord record) const;
  Path folder_of(const std::string& group) const { return folder_ / group; }

 private:
  Path folder_;
};

}  // namespace sparkd::agent
