#pragma once

#include <atomic>
#include <stop_token>
#include <string>

#include "platform/fd.h"
#include "platform/http_client.h"

namespace sparkd::agent {

// Chooses a minor version of Engine API 1.x that both sides speak, preferring the one that sparkd is written against.
Result<int> choose_api_version(const std::string& newest, const std::string& oldest);

// A client of the Docker Engine API. Every request blocks, and any thread may make one.
class DockerApi {
 public:
  // `host` is written as in $DOCKER_HOST (unix://PATH or tcp://HOST:PORT), or is empty for the usual socket.
  explicit DockerApi(std::string host);

  // Returns Docker's version, and settles the API version for later requests.
  Result<std::string> handshake();

  // `request.url` is a path such as /containers/json. An error means that no reply came.
  Result<platform::HttpReply> send(platform::HttpRequest request, const std::stop_token& stop = {});
  // Sends a request with a timeout that suits any call which waits for nothing.
  Result<platform::HttpReply> call(const std::string& method, const std::string& path, const std::string& json = "");
  // Returns the body of a GET that must succeed.
  Result<std::string> get(const std::string& path);
  // Sends a POST after which the connection carries a command's input and output. The socket does not block.
  Result<platform::Fd> hijack(const std::string& path, const std::string& json);

 private:
  Result<platform::HttpReply> exchange(platform::HttpRequest request, const std::stop_token& stop) const;
  Failure unreachable(const std::string& why) const;

  std::string host_;
  std::atomic<int> version_ = 0;
  std::atomic<bool> outdated_ = true;  // The version must be agreed before the next request.
};

// Returns Docker's own message in an error reply.
std::string docker_message(const platform::HttpReply& reply);

}  // namespace sparkd::agent
