#pragma once

#include <functional>
#include <optional>
#include <span>
#include <stop_token>

#include "core/text/text.h"
#include "platform/result.h"
#include "sparkd/v1/model.pb.h"

namespace sparkd::agent {

struct Image {
  v1::ImagePin pin;
  core::Strings tags;
  int64_t created_unix_ms = 0;
  core::Strings digests;  // Each is NAME@sha256:…, and keeps the image on the node as a tag does.
  int64_t named_unix_ms = 0;
  std::string origin;         // What sparkd has made it from.
  core::Strings baked_steps;  // Their keys.
};

struct ImageStorage {
  bool needs_all_layers = false;  // An archive must hold even the layers that the node has.
  std::string root;               // The container runtime's own folder.
  std::string images;
};

// The container images on this node. Every method blocks, and may be called from any thread.
class ImageStore {
 public:
  using OnProgress = std::function<void(uint64_t done_bytes, uint64_t total_bytes)>;
  using Sink = std::function<bool(std::string_view)>;
  using Source = std::function<Result<size_t>(std::span<char>)>;

  virtual ~ImageStore() = default;

  virtual Result<ImageStorage> storage() = 0;
  virtual Result<std::optional<Image>> find(const std::string& name) = 0;
  virtual Result<std::vector<Image>> list() = 0;
  // Returns the ids of the images that some container uses.
  virtual Result<core::Strings> ids_in_use(bool only_running) = 0;
  virtual Result<> tag(const std::string& id, const std::string& name) = 0;
  // Removes a tag or a digest. The image goes with its last name, which takes `force` if a stopped container has it.
  virtual Result<> untag(const std::string& name, bool force) = 0;
  // Returns the digest, as sha256:…, that the name stands for in its registry. Nothing is pulled.
  virtual Result<std::string> ask_registry(const std::string& name, const std::stop_token& stop) = 0;
  // Returns the image, with the digest that this pull has brought in its pin.
  virtual Result<Image> pull(const std::string& name, const OnProgress& progress, const std::stop_token& stop) = 0;
  // Streams the image's archive, with no tag, and without as many of its first `left_out` layers as can be recognised.
  virtual Result<> save(const v1::ImagePin& image, size_t left_out, const Sink& sink, const std::stop_token& stop) = 0;
  // Reads an archive, and returns the id that its image has on this node.
  virtual Result<std::string> load(const Source& source, const std::stop_token& stop) = 0;
};

}  // namespace sparkd::agent
