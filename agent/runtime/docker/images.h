#pragma once

#include <map>

#include "agent/runtime/docker/api.h"
#include "agent/runtime/image_store.h"

namespace sparkd::agent {

inline constexpr const char* kOriginLabel = "sparkd.built-from";       // payload/build/build-image.sh sets it too.
inline constexpr const char* kBakedStepsLabel = "sparkd.baked-steps";  // The number of layers, and the steps' keys.

// The image store of a Docker daemon. Any thread may call it.
class DockerImages final : public ImageStore {
 public:
  explicit DockerImages(DockerApi& docker) : docker_(docker) {}

  Result<ImageStorage> storage() override;
  Result<std::optional<Image>> find(const std::string& name) override;
  Result<std::vector<Image>> list() override;
  Result<core::Strings> ids_in_use(bool only_running) override;
  Result<> tag(const std::string& id, const std::string& name) override;
  Result<> untag(const std::string& name, bool force) override;
  Result<std::string> ask_registry(const std::string& name, const std::stop_token& stop) override;
  Result<Image> pull(const std::string& name, const OnProgress& progress, const std::stop_token& stop) override;
  Result<> save(const v1::ImagePin& image, size_t left_out, const Sink& sink, const std::stop_token& stop) override;
  Result<std::string> load(const Source& source, const std::stop_token& stop) override;

 private:
  DockerApi& docker_;
};

// Parses Docker's description of an image. The identity is a hash of the layers and the settings, since Docker's own id
// differs between its two image stores.
Image read_image(std::string_view inspected);
// Returns the digest of the image that a pull of `name` has brought.
std::string listed_digest(const Image& image, const std::string& name);
// Returns the data folder that the text of containerd's config.toml names.
std::string containerd_root(const std::string& config);

// Returns the request that makes an image of a container, with the settings of the image that the container came from.
// Both are given as Docker describes them.
platform::HttpRequest commit_request(std::string_view container, std::string_view image, const v1::NewImage& wanted,
                                     const core::Strings& step_keys);

// Sums up the stream of messages that a pull or a load sends.
class PullProgress {
 public:
  void feed(std::string_view data);
  // Returns the bytes so far, and the total as far as Docker has told it.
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

}  // namespace sparkd::agent
