#pragma once

#include <mutex>
#include <stop_token>
#include <string>

#include "platform/fd.h"
#include "platform/http_client.h"

namespace sparkd::agent {

// The newest minor version of Engine API 1.x that both sides speak, preferring the one that sparkd is written against.
Result<int> choose_api_version(const std::string& newest, const std::string& oldest);

// The folder that the text of containerd's config.toml gives it.
std::string containerd_root(const std::string& config);

struct ImageStore {
  bool is_containerd = false;
  std::string root;  // Docker's own folder.
  std::string images;
};

// The Docker Engine API. Safe to use from several threads.
class DockerApi {
 public:
  // As in $DOCKER_HOST: unix://PATH, or tcp://HOST:PORT on this machine. Empty for the usual socket.
  explicit DockerApi(std::string host);

  // Asks for the engine's version, and settles the API version for later requests.
  Result<std::string> handshake();
  Result<ImageStore> image_store();
  // `request.url` is a path such as /containers/json. An error means that no reply came.
  Result<platform::HttpReply> send(platform::HttpRequest request, const std::stop_token& stop = {});
  // With a time limit that suits any call that does not wait for something.
  Result<platform::HttpReply> call(const std::string& method, const std::string& path, const std::string& json = "");
  // The body of a GET that must succeed.
  Result<std::string> get(const std::string& path);
  // A POST after which the connection carries a command's input and output. The socket does not block.
  Result<platform::Fd> take_over(const std::string& path, const std::string& json);

 private:
  Result<platform::HttpReply> exchange(platform::HttpRequest request, const std::stop_token& stop) const;
  int version();
  Failure unreachable(const std::string& why) const;

  std::string host_;
  std::mutex mutex_;
  int version_ = 0;
};

// The engine's own words in an error reply.
std::string docker_message(const platform::HttpReply& reply);

}  // namespace sparkd::agent
