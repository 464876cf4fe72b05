#include "daemon/gateway/reply.h"

namespace sparkd::daemon {

void Reply::open(unsigned status, platform::HttpFields fields, std::optional<uint64_t> length) {
  status_ = status;
  if (!options.origin.empty()) {
    fields.insert(
        fields.end(),
        {{"access-control-allow-origin", options.origin}, {"access-control-expose-headers", "*"}, {"vary", "Origin"}});
  }
  chunked_ = !length && options.can_chunk;
  options.keep_alive = options.keep_alive && (length || chunked_);
  unsent_ += platform::serialize_head({.status = status,
                                       .fields = std::move(fields),
                                       .is_http10 = !options.can_chunk,
                                       .keep_alive = options.keep_alive,
                                       .chunked = chunked_,
                                       .length = length});
}

void Reply::add(std::string_view body) {
  if (body.empty() || !options.has_body) return;
  if (chunked_) return platform::append_chunk(unsent_, body);
  unsent_ += body;
}

void Reply::flush() {
  constexpr size_t kKeptBytes = 2048;
  client_.write(unsent_);
  unsent_.clear();
  if (unsent_.capacity() > kKeptBytes) unsent_.shrink_to_fit();
}

void Reply::end() {
  if (chunked_) platform::append_chunk(unsent_, "");
  flush();
}

void Reply::send_json(unsigned status, platform::HttpFields fields, std::string_view json) {
  fields.emplace_back("content-type", "application/json");
  open(status, std::move(fields), json.size());
  add(json);
  end();
}

void Reply::refuse(const core::Refusal& refusal) {
  platform::HttpFields fields;
  if (refusal.status == 401) fields.emplace_back("www-authenticate", "Bearer");
  if (refusal.retry_after_s > 0) fields.emplace_back("retry-after", std::to_string(refusal.retry_after_s));
  send_json(refusal.status, std::move(fields), core::error_body(refusal, options.dialect));
}

void Reply::restart() {
  status_ = 0;
  options = {};
}

}  // namespace sparkd::daemon
