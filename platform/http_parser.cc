#include "platform/http_parser.h"

#include <algorithm>
#include <limits>
#include <sstream>

#include <boost/beast/http.hpp>

namespace sparkd::platform {

namespace web = boost::beast::http;
using boost::beast::error_code;
using Text = boost::beast::string_view;

struct HttpParser::Reader {
  virtual ~Reader() = default;
  // Returns how much of `input` it has taken.
  virtual size_t take(std::string_view input, std::string& body, Step& step) = 0;
  virtual bool take_end() = 0;
  virtual HttpHead& head() = 0;
};

template <bool IsRequest>
class HttpParser::BeastReader final : public Reader, private web::basic_parser<IsRequest> {
 public:
  BeastReader() {
    this->header_limit(kMaxHeadBytes);
    this->body_limit(std::numeric_limits<uint64_t>::max());
    head_.fields.reserve(12);
  }

  size_t take(std::string_view input, std::string& body, Step& step) override {
    body_ = &body;
    const bool had_head = this->is_header_done();
    size_t taken = 0;
    error_code error;
    while (!error && !this->is_done() && taken < input.size() && had_head == this->is_header_done())
      taken += this->put(boost::asio::const_buffer(input.data() + taken, input.size() - taken), error);
    // Beast limits only what it is given at once, and limits neither a chunk's own header nor the trailer.
    head_bytes_ += had_head ? 0 : taken;
    const size_t unfinished = error == web::error::need_more ? input.size() - taken : 0;
    if (error == web::error::header_limit || (had_head ? 0 : head_bytes_) + unfinished > kMaxHeadBytes ||
        head_.fields.size() > kMaxFields) {
      step = Step::kHeadTooLarge;
    } else if (error && error != web::error::need_more) {
      step = Step::kMalformed;
    } else if (had_head != this->is_header_done()) {
      finish_head();
      step = Step::kHead;
    } else {
      step = this->is_done() ? Step::kDone : Step::kMore;
    }
    return taken;
  }

  bool take_end() override {
    if (!this->is_header_done()) return false;
    error_code error;
    this->put_eof(error);
    return !error;
  }

  HttpHead& head() override { return head_; }

 private:
  void finish_head() {
    head_.keep_alive = this->keep_alive();
    head_.chunked = this->chunked();
    if (const auto length = this->content_length()) head_.length = *length;
  }

  void on_request_impl(web::verb /*verb*/, Text method, Text target, int version, error_code& /*error*/) override {
    head_.method.assign(method.data(), method.size());
    head_.target.assign(target.data(), target.size());
    head_.is_http10 = version < 11;
  }
  void on_response_impl(int status, Text /*reason*/, int version, error_code& /*error*/) override {
    head_.status = static_cast<unsigned>(status);
    head_.is_http10 = version < 11;
  }
  void on_field_impl(web::field /*field*/, Text name, Text value, error_code& /*error*/) override {
    if (in_body_ || head_.fields.size() > kMaxFields) return;
    std::string& lowered =
        head_.fields.emplace_back(std::string(name.data(), name.size()), std::string(value.data(), value.size())).first;
    for (char& letter : lowered)
      letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter + ('a' - 'A')) : letter;
  }
  void on_header_impl(error_code& /*error*/) override { in_body_ = true; }
  void on_body_init_impl(const boost::optional<uint64_t>& /*length*/, error_code& /*error*/) override {}
  size_t on_body_impl(Text piece, error_code& /*error*/) override {
    body_->append(piece.data(), piece.size());
    return piece.size();
  }
  void on_chunk_header_impl(uint64_t /*size*/, Text /*extensions*/, error_code& /*error*/) override {}
  size_t on_chunk_body_impl(uint64_t /*left*/, Text piece, error_code& error) override {
    return on_body_impl(piece, error);
  }
  void on_finish_impl(error_code& /*error*/) override {}

  HttpHead head_;
  std::string* body_ = nullptr;
  bool in_body_ = false;
  size_t head_bytes_ = 0;
};

std::string_view HttpHead::field(std::string_view name) const {
  const auto found = std::ranges::find(fields, name, &HttpFields::value_type::first);
  return found != fields.end() ? std::string_view(found->second) : std::string_view();
}

HttpParser::HttpParser(Kind kind) : kind_(kind) {
  restart();
}

HttpParser::~HttpParser() = default;

void HttpParser::feed(std::string_view bytes) {
  input_.erase(0, std::exchange(read_, 0));
  input_ += bytes;
}

HttpParser::Step HttpParser::step(std::string& body) {
  constexpr size_t kKeptBytes = 4096;
  Step reached = Step::kMore;
  read_ += reader_->take(std::string_view(input_).substr(read_), body, reached);
  if (unread() == 0 && input_.capacity() > kKeptBytes) {
    std::string().swap(input_);
    read_ = 0;
  }
  return reached;
}

bool HttpParser::finish() {
  return reader_->take_end();
}

void HttpParser::restart() {
  if (kind_ == Kind::kRequest) {
    reader_ = std::make_unique<BeastReader<true>>();
  } else {
    reader_ = std::make_unique<BeastReader<false>>();
  }
}

HttpHead& HttpParser::head() {
  return reader_->head();
}

std::string serialize_head(const HttpHead& head) {
  const auto serialize = [&](auto message) {
    message.version(head.is_http10 ? 10 : 11);
    for (const auto& [name, value] : head.fields) message.insert(name, value);
    if (head.length) message.content_length(*head.length);
    if (head.chunked) message.chunked(true);
    message.keep_alive(head.keep_alive);
    std::ostringstream text;
    text << message.base();
    return text.str();
  };
  if (head.method.empty()) {
    web::response<web::empty_body> response;
    response.result(head.status);
    return serialize(std::move(response));
  }
  web::request<web::empty_body> request;
  request.method_string(head.method);
  request.target(head.target);
  return serialize(std::move(request));
}

void append_chunk(std::string& out, std::string_view body) {
  const web::chunk_header header(body.size());
  for (const auto part : header) out.append(static_cast<const char*>(part.data()), part.size());
  out.append(body).append("\r\n");
}

}  // namespace sparkd::platform
