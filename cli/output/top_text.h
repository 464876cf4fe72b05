#pragma once

#include <deque>
#include <map>
#include <string>

#include "sparkd/v1/model.pb.h"

namespace sparkd::cli {

// Draws the view of `sparkd top`, and remembers each deployment's recent token rate. No I/O; one thread at a time.
class TopText {
 public:
  // The deployment `selected` is marked.
  std::string next(const v1::ClusterStatus& status, const std::string& selected = "");

 private:
  void remember(const v1::ClusterStatus& status);
  std::string deployments(const v1::ClusterStatus& status, const std::string& selected) const;

  std::map<std::string, std::deque<double>> rates_;
  int64_t remembered_unix_ms_ = 0;
};

}  // namespace sparkd::cli
