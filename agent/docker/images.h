#pragma once

#include <map>
#include <optional>
#include <string>

#include "agent/docker/api.h"
#include "agent/rank/executor.h"

namespace sparkd::agent {

// A hash of the layers and of the settings that a rank inherits. Docker's own id differs between its two image stores.
// Nothing if the node lacks the image.
Result<std::optional<v1::ImagePin>> find_image(DockerApi& docker, const std::string& image);

// For an image that the node lacks: pulls it or its source, or says how to build it.
Result<> obtain_image(DockerApi& docker, const v1::Sandbox& sandbox, const Activity& activity,
                      const std::stop_token& stop);

// Sums up the stream of messages that a pull sends.
class PullProgress {
 public:
  void feed(std::string_view data);
  std::string summary() const;
  const std::string& error() const { return error_; }

 private:
  struct Layer {
    int64_t size = 0;
    int64_t downloaded = 0;
    bool done = false;
  };
  void read(std::string_view line);

  std::string unread_;
  std::map<std::string, Layer> layers_;
  std::string error_;
};

// A name under which the node has the very image that `name` once stood for. It is pulled again if it can be.
Result<std::string> recover_image(DockerApi& docker, const std::string& name, const v1::ImagePin& pin,
                                  const Activity& activity, const std::stop_token& stop);

}  // namespace sparkd::agent
