#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "agent/docker/api.h"
#include "core/text/text.h"
#include "sparkd/v1/model.pb.h"

// Docker's images on this node.
namespace sparkd::agent {

// The repository of the tags that keep an image from being pruned while a revision needs it.
inline constexpr std::string_view kKeptRepository = "sparkd-kept:";

struct Image {
  v1::ImagePin pin;
  core::Strings tags;
  int64_t created_unix_ms = 0;
  core::Strings digests;  // NAME@sha256:…, each of which keeps it too.
};

// Its identity is a hash of the layers and the settings, since Docker's own id differs between its two image stores.
Image read_image(std::string_view inspected);
// The one of its digests that a pull of `name` has brought.
std::string listed_digest(const Image& image, const std::string& name);
// Nothing if the node lacks it.
Result<std::optional<Image>> find_image(DockerApi& docker, const std::string& name);
Result<std::vector<Image>> all_images(DockerApi& docker);
Result<> tag_image(DockerApi& docker, const std::string& id, const std::string& name);

// Sums up the stream of messages that a pull or a load sends.
class PullProgress {
 public:
  void feed(std::string_view data);
  // Bytes so far, and in all as far as Docker has told.
  std::pair<uint64_t, uint64_t> bytes() const;
  const std::string& error() const { return error_; }
  const std::string& loaded() const { return loaded_; }

 private:
  struct Layer {
    int64_t size = 0;
    int64_t downloaded = 0;
  };
  void read(std::string_view line);

  std::string unread_;
  std::map<std::string, Layer> layers_;
  std::string error_;
  std::string loaded_;
};

Result<> pull_image(DockerApi& docker, const std::string& name, const std::function<void(uint64_t, uint64_t)>& progress,
                    const std::stop_token& stop);
// Streams the image's archive, with no tag in it, and without as many of its first layers as can be recognised.
Result<> save_image(DockerApi& docker, const v1::ImagePin& image, size_t left_out,
                    const std::function<bool(std::string_view)>& sink, const std::stop_token& stop);
// Returns the id that it has here.
Result<std::string> load_image(DockerApi& docker, const std::function<Result<size_t>(std::span<char>)>& source,
                               const std::stop_token& stop);

}  // namespace sparkd::agent
