#include "daemon/gateway/reply.h"

#include "platform/http_parser.h"

namespace sparkd::daemon {

void Reply::open(unsigned status, std::string_view fields, std::optional<uint64_t> length) {
  status_ = status;
  has_length_ = length.has_value();
  manner.keep_alive = manner.keep_alive && (has_length_ || manner.can_chunk);
  unsent_.append("HTTP/1.1 ").append(std::to_string(status)).append(" ").append(platform::reason_phrase(status));
  unsent_.append("\r\n").append(fields);
  if (length) unsent_.append("content-length: ").append(std::to_string(*length)).append("\r\n");
  if (!length && manner.can_chunk) unsent_ += "transfer-encoding: chunked\r\n";
  if (!manner.keep_alive || !manner.can_chunk)
    unsent_ += manner.keep_alive ? "connection: keep-alive\r\n" : "connection: close\r\n";
  unsent_ += "\r\n";
}

void Reply::add(std::string_view body) {
  if (body.empty() || !manner.has_body) return;
  const bool chunked = !has_length_ && manner.can_chunk;
  if (chunked) unsent_ += fmt::format("{:x}\r\n", body.size());
  unsent_.append(body).append(chunked ? "\r\n" : "");
}

void Reply::flush() {
  constexpr size_t kKeptBytes = 2048;
  client_.write(unsent_);
  unsent_.clear();
  if (unsent_.capacity() > kKeptBytes) unsent_.shrink_to_fit();
}

void Reply::end() {
  if (!has_length_ && manner.can_chunk) unsent_ += "0\r\n\r\n";
  flush();
}

void Reply::send_whole(unsigned status, std::string_view fields, std::string_view json) {
  open(status, fmt::format("content-type: application/json\r\n{}", fields), json.size());
  add(json);
  end();
}

void Reply::refuse(const core::Refusal& refusal) {
  std::string fields = refusal.status == 401 ? "www-authenticate: Bearer\r\n" : "";
  if (refusal.retry_after_s > 0) fields += fmt::format("retry-after: {}\r\n", refusal.retry_after_s);
  send_whole(refusal.status, fields, core::error_body(refusal, manner.dialect));
}

void Reply::restart() {
  status_ = 0;
  manner = {};
}

}  // namespace sparkd::daemon
