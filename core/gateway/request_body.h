#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/gateway/conversation.h"
#include "core/gateway/json_scanner.h"
#include "core/gateway/prefixes.h"
#include "platform/result.h"

namespace sparkd::core {

// A request's JSON or form body. Whatever the gateway does not change stays byte for byte. Pure; one thread at a time.
class RequestBody {
 public:
  static constexpr size_t kMaxFields = 1024;

  // Either new text, or a part of the body.
  struct Piece {
    std::string own;
    std::string_view shared;

    std::string_view text() const { return own.empty() ? shared : own; }
  };

  // New values for top-level fields, as JSON text. An empty value removes its field.
  struct Changes {
    void set(std::string_view name, std::string value);
    const std::string* find(std::string_view name) const;

    std::vector<std::pair<std::string, std::string>> fields;
  };

  // A form has a boundary in its type. Anything else is taken for JSON.
  RequestBody(std::string_view content_type, size_t expected_bytes);

  // The work is done as the pieces arrive, so that a large body holds up nothing else.
  Result<> add(std::string_view piece);
  Result<> finish();

  bool is_form() const { return !delimiter_.empty(); }
  const std::string& model() const { return model_; }
  bool streams() const { return streams_; }
  std::shared_ptr<const std::string> bytes() const { return bytes_; }

  // Call this once, after finish().
  Conversation take_conversation();
  const PrefixMarks& prefix_marks() const { return prefix_marks_; }
  // Returns the text of the field after the changes, or "". Of several, it is the last, which engines take.
  std::string_view value_of(std::string_view name, const Changes& changes = {}) const;

  // `defaults` and `forced` are JSON objects, or empty. Objects within them are merged with the request's.
  Changes changes_for(const std::string& model, const std::string& defaults, const std::string& forced) const;
  std::vector<Piece> rewritten(const Changes& changes) const;

 private:
  struct Field {
    std::string name;
    size_t begin = 0;
    size_t value_begin = 0;
    size_t end = 0;
  };

  Result<> find_parts();
  std::string_view span(size_t begin, size_t end) const { return std::string_view(*bytes_).substr(begin, end - begin); }

  std::shared_ptr<std::string> bytes_ = std::make_shared<std::string>();
  size_t expected_bytes_;
  JsonScanner scanner_;
  MessageHasher messages_;
  PrefixMarks prefix_marks_;
  std::string delimiter_;
  size_t searched_ = 0;
  std::vector<size_t> delimiters_;
  std::vector<Field> fields_;
  std::string model_;
  bool streams_ = false;
};

}  // namespace sparkd::core
