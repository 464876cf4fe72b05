#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "platform/result.h"

// A blocking HTTP client, on libcurl. Any thread but a loop's.
namespace sparkd::platform {

struct HttpReply {
  long status = 0;
  std::string body;                            // The body has at most 16 MiB.
  std::map<std::string, std::string> headers;  // Keyed by name, in lower case.
  std::string redirect;                        // The whole URL of a redirect that was not followed.

  bool ok() const { return status / 100 == 2; }
  std::string header(const std::string& name) const { return headers.contains(name) ? headers.at(name) : ""; }
};

struct FormField {
  std::string name;
  std::string value;
  std::string file_name;
  std::string content_type;
};

// Keeps a connection open from one request to the next. One thread at a time may use it.
class HttpConnection {
 public:
  HttpConnection();
  void* multi() const { return multi_.get(); }

 private:
  std::shared_ptr<void> multi_;
};

struct HttpRequest {
  std::string method = "GET";
  std::string url;
  std::string unix_socket;
  std::vector<std::string> headers;
  std::string body;                      // The body of a POST, which is JSON unless a header says otherwise.
  std::chrono::milliseconds timeout{0};  // 0 means no limit.
  bool remote = false;                   // Use the user's proxy, and follow redirects.
  // Receives the body of a 2xx reply piece by piece, in place of HttpReply::body. False ends the request.
  std::function<bool(std::string_view)> on_data;
  bool follow = true;
  // Receives the status and headers before the first piece. False ends the request.
  std::function<bool(const HttpReply&)> on_head;
  // Gives a POST's body piece by piece. 0 ends it.
  std::function<Result<size_t>(std::span<char>)> upload;
  std::vector<FormField> form;           // A multipart body for a POST, in place of `body`.
  HttpConnection* connection = nullptr;  // Without one, the request has its own.
};

// Any status is a reply; an error is of kind kUnavailable and means that no whole reply came.
Result<HttpReply> http(const HttpRequest& request, const std::stop_token& stop = {});

std::string url_escape(std::string_view text);

}  // namespace sparkd::platform
