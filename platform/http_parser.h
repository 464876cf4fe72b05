#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Parses and writes HTTP/1 messages with Beast, without doing I/O. Any thread; a parser is for one at a time.
namespace sparkd::platform {

using HttpFields = std::vector<std::pair<std::string, std::string>>;

struct HttpHead {
  std::string method;
  std::string target;
  unsigned status = 0;
  HttpFields fields;  // Parsed names are in lower case.
  bool is_http10 = false;
  bool keep_alive = false;
  bool chunked = false;
  std::optional<uint64_t> length;

  // Returns the first field of that name, or "".
  std::string_view field(std::string_view name) const;
};

// Reads one HTTP/1 message after another from bytes that arrive in pieces. The parser holds no body.
class HttpParser {
 public:
  enum class Kind : unsigned char { kRequest, kReply };
  enum class Step : unsigned char { kMore, kHead, kDone, kMalformed, kHeadTooLarge };
  static constexpr size_t kMaxHeadBytes = size_t{64} * 1024;
  static constexpr size_t kMaxFields = 256;

  explicit HttpParser(Kind kind);
  ~HttpParser();

  void feed(std::string_view bytes);
  // Reads to the end of the head, of the message or of the input so far, and appends the body's bytes to `body`.
  Step step(std::string& body);
  // Call this at the end of the input. Returns whether that ends the message.
  bool finish();
  // Prepares for the next message. Input beyond the current message stays.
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

}  // namespace sparkd::platform
