#pragma once

#include <optional>

#include "core/gateway/api.h"
#include "platform/http_parser.h"
#include "platform/reactor.h"

namespace sparkd::daemon {

// Writes one reply to a client. What is added goes out in one write, with the next flush. The gateway's thread owns it.
class Reply {
 public:
  struct Options {
    core::Dialect dialect = core::Dialect::kOpenAi;
    bool can_chunk = true;
    bool has_body = true;
    bool keep_alive = false;
    std::string origin;  // The web page that may read the reply.
  };

  explicit Reply(platform::Stream& client) : client_(client) {}

  // Adds the head. Without a `length`, the body is chunked or ends with the connection.
  void open(unsigned status, platform::HttpFields fields, std::optional<uint64_t> length);
  void add(std::string_view body);
  void flush();
  void end();
  void send_json(unsigned status, platform::HttpFields fields, std::string_view json);
  void refuse(const core::Refusal& refusal);

  // Returns 0 until the reply is opened.
  unsigned status() const { return status_; }
  size_t backlog() const { return client_.backlog(); }
  void restart();

  Options options;

 private:
  platform::Stream& client_;
  std::string unsent_;
  unsigned status_ = 0;
  bool chunked_ = false;
};

}  // namespace sparkd::daemon
