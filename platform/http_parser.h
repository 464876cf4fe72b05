#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace sparkd::platform {

using HttpFields = std::vector<std::pair<std::string, std::string>>;

struct HttpHead {
  std::string method;
  std::string target;
  unsigned status = 0;
  HttpFields fields;       // With their names in lower case.
  bool is_http10 = false;  // HTTP/1.0.
  bool keep_alive = false;
  bool chunked = false;
  std::optional<uint64_t> length;

  // The first of that name, or nothing.
  std::string_view field(std::string_view name) const;
};

// Reads one HTTP/1 message after another from bytes that arrive in pieces. It holds no body.
class HttpParser {
 public:
  enum class Kind : unsigned char { kRequest, kReply };
  enum class Step : unsigned char { kMore, kHead, kDone, kMalformed, kHeadTooLarge };
  static constexpr size_t kMaxHeadBytes = size_t{64} * 1024;
  static constexpr size_t kMaxFields = 256;

  explicit HttpParser(Kind kind);
  ~HttpParser();

  void feed(std::string_view bytes);
  // Goes on to the end of the head, of the message or of what was fed, and adds the body's bytes to `body`.
  Step step(std::string& body);
  // At the end of the input: whether that ends the message.
  bool finish();
  // For the next message. What was fed beyond this one stays.
  void restart();

  HttpHead& head();
  size_t unread() const { return input_.size() - read_; }

 private:
  struct Reader;
  template <bool IsRequest>
  class BeastReader;

  const Kind kind_;
  std::unique_ptr<Reader> reader_;
  std::string input_;
  size_t read_ = 0;
};

// Writes the head of a request if `head.method` is set, and otherwise of a response. Content-Length, Transfer-Encoding
// and Connection follow from the members of `head`. Throws for a field of 64 KiB or more.
std::string serialize_head(const HttpHead& head);
// Appends `body` as one chunk. An empty body gives the last chunk.
void append_chunk(std::string& out, std::string_view body);
// "Not Found", for 404.
std::string_view reason_phrase(unsigned status);

}  // namespace sparkd::platform
