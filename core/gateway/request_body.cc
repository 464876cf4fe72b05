#include "core/gateway/request_body.h"

#include <cstring>

#include <re2/re2.h>

#include "core/model/names.h"
#include "core/report/json.h"
#include "core/text/text.h"

namespace sparkd::core {
namespace {

constexpr size_t kMaxMergedBytes = size_t{16} * 1024;

// Decodes a JSON string that has no quotes. Returns "" for a wrong escape.
std::string unescaped(std::string_view text) {
  if (!contains(text, "\\")) return std::string(text);
  const Json parsed = Json::parse(fmt::format("\"{}\"", text), nullptr, false);
  return parsed.is_string() ? parsed.get<std::string>() : "";
}

Json merged(Json weaker, const Json& stronger) {
  if (!weaker.is_object() || !stronger.is_object()) return stronger;
  for (const auto& [key, value] : stronger.items()) weaker[key] = merged(weaker[key], value);
  return weaker;
}

Json object_in(std::string_view text) {
  Json parsed = text.starts_with('{') && text.size() <= kMaxMergedBytes ? Json::parse(text, nullptr, false) : Json();
  return parsed.is_object() ? parsed : Json();
}

Failure too_many_fields() {
  return bad_input(fmt::format("the body has more than {} fields", RequestBody::kMaxFields), "send fewer");
}

}  // namespace

RequestBody::RequestBody(std::string_view content_type, size_t expected_bytes) : expected_bytes_(expected_bytes) {
  static const RE2 form(R"re((?i)^multipart/form-data\s*;.*?\bboundary=(?:"([^"]{1,200})"|([^";\s]{1,200})))re",
                        RE2::Latin1);
  std::string quoted;
  std::string bare;
  if (!content_type.starts_with("application/") && RE2::PartialMatch(std::string(content_type), form, &quoted, &bare))
    delimiter_ = "\r\n--" + quoted + bare;
}

Result<> RequestBody::add(std::string_view piece) {
  // The announced size is reserved only once the bytes are plainly coming.
  if (bytes_->size() > kMaxMergedBytes && bytes_->capacity() < expected_bytes_) bytes_->reserve(expected_bytes_);
  *bytes_ += piece;
  while (is_form() && delimiters_.size() <= kMaxFields) {
    const void* found =
        ::memmem(bytes_->data() + searched_, bytes_->size() - searched_, delimiter_.data(), delimiter_.size());
    if (found == nullptr) {
      searched_ = std::max(searched_, bytes_->size() - std::min(bytes_->size(), delimiter_.size()));
      return {};
    }
    searched_ = delimiters_.emplace_back(static_cast<const char*>(found) - bytes_->data()) + delimiter_.size();
  }
  if (is_form()) return too_many_fields();
  const bool sound = scanner_.feed(piece, [this](const JsonScanner::Member& it) {
    prefix_marks_.take(it, *bytes_);
    if (it.depth > 1) messages_.take(it, *bytes_);
    if (it.depth == 1 && fields_.size() <= kMaxFields)
      fields_.push_back({unescaped(it.key), it.begin, it.value_begin, it.end});
  });
  if (fields_.size() > kMaxFields) return too_many_fields();
  if (sound) return {};
  return bad_input(fmt::format("the body is not a JSON object of at most {} levels", JsonScanner::kMaxDepth),
                   "check its quotes and brackets", fmt::format("byte {}", scanner_.offset() + 1));
}

// A part reaches from the dashes of its delimiter to the line break before the next one.
Result<> RequestBody::find_parts() {
  static const RE2 disposition(R"re((?i)\r\ncontent-disposition:[^\r\n]*?;\s*name="?([^";\r\n]*))re", RE2::Latin1);
  constexpr size_t kMaxHeadBytes = 8192;
  std::vector<size_t> starts;
  if (bytes_->starts_with(delimiter_.substr(2))) starts.push_back(0);
  for (const size_t at : delimiters_) starts.push_back(at + 2);
  if (starts.empty() || !span(starts.back() + delimiter_.size() - 2, bytes_->size()).starts_with("--"))
    return bad_input("the form has no end", "check its boundary");
  for (size_t part = 0; part + 1 < starts.size(); ++part) {
    const std::string_view text = span(starts[part], starts[part + 1] - 2);
    const size_t head = text.substr(0, kMaxHeadBytes).find("\r\n\r\n");
    std::string name;
    if (head == std::string_view::npos || !RE2::PartialMatch(std::string(text.substr(0, head)), disposition, &name))
      return bad_input("a part of the form has no name", "give each a Content-Disposition",
                       fmt::format("part {}", part + 1));
    fields_.push_back({name, starts[part], starts[part] + head + 4, starts[part + 1] - 2});
  }
  return {};
}

Result<> RequestBody::finish() {
  if (is_form()) TRY(find_parts());
  if (!is_form() && !scanner_.is_whole()) return bad_input("the body is not a whole JSON object", "send all of it");
  const std::string_view model = value_of("model");
  if (model.size() <= 6 * kMaxModelNameLength)
    model_ = is_form()                ? std::string(model)
             : model.starts_with('"') ? unescaped(model.substr(1, model.size() - 2))
                                      : "";
  if (model_.empty() || model_.size() > kMaxModelNameLength)
    return bad_input("the request names no model", "set `model` to a name from /v1/models");
  streams_ = value_of("stream") == "true" || value_of("stream") == "True";
  return {};
}

Conversation RequestBody::take_conversation() {
  for (const char* field : {"previous_response_id", "prompt_cache_key"}) {
    if (const std::string_view id = value_of(field); id.size() > 2 && id.starts_with('"'))
      return Conversation::named(id.substr(1, id.size() - 2));
  }
  return messages_.finish();
}

const std::string* RequestBody::Changes::find(std::string_view name) const {
  const auto found = std::ranges::find_if(fields, [&](const auto& it) { return it.first == name; });
  return found != fields.end() ? &found->second : nullptr;
}

void RequestBody::Changes::set(std::string_view name, std::string value) {
  const auto found = std::ranges::find_if(fields, [&](const auto& it) { return it.first == name; });
  (found != fields.end() ? *found : fields.emplace_back(name, "")).second = std::move(value);
}

std::string_view RequestBody::value_of(std::string_view name, const Changes& changes) const {
  if (const std::string* changed = changes.find(name)) return *changed;
  const auto found = std::find_if(fields_.rbegin(), fields_.rend(), [&](const Field& it) { return it.name == name; });
  return found != fields_.rend() ? span(found->value_begin, found->end) : std::string_view();
}

RequestBody::Changes RequestBody::changes_for(const std::string& model, const std::string& defaults,
                                              const std::string& forced) const {
  Changes changes;
  if (model != model_ || std::ranges::count(fields_, "model", &Field::name) != 1) changes.set("model", dump(model, -1));
  if (defaults.empty() && forced.empty()) return changes;
  const Json weak = object_in(defaults);
  const Json strong = object_in(forced);
  for (const auto& [name, value] : weak.items()) {
    if (const std::string_view given = value_of(name); given.empty() || given == "null") {
      changes.set(name, dump(value, -1));
    } else if (const Json own = object_in(given); own.is_object() && value.is_object()) {
      changes.set(name, dump(merged(value, own), -1));
    }
  }
  for (const auto& [name, value] : strong.items()) {
    const std::string* changed = changes.find(name);
    changes.set(name, dump(merged(changed != nullptr ? Json::parse(*changed) : object_in(value_of(name)), value), -1));
  }
  return changes;
}

// The names of changes need no escapes. No change removes `model`, so the result has a field.
std::vector<RequestBody::Piece> RequestBody::rewritten(const Changes& changes) const {
  if (changes.fields.empty()) return {{"", *bytes_}};
  std::vector<Piece> pieces;
  pieces.reserve((2 * (changes.fields.size() + fields_.size())) + 1);
  const auto add = [&](Piece piece) {
    pieces.push_back({"", pieces.empty() ? (is_form() ? "" : "{") : (is_form() ? "\r\n" : ",")});
    pieces.push_back(std::move(piece));
  };
  for (const auto& [name, value] : changes.fields) {
    if (value.empty()) continue;
    add({is_form() ? fmt::format("{}\r\nContent-Disposition: form-data; name=\"{}\"\r\n\r\n{}", delimiter_.substr(2),
                                 name, value.starts_with('"') ? unescaped(value.substr(1, value.size() - 2)) : value)
                   : fmt::format("\"{}\":{}", name, value)});
  }
  for (const Field& field : fields_) {
    if (changes.find(field.name) == nullptr) add({"", span(field.begin, field.end)});
  }
  pieces.push_back({is_form() ? delimiter_ + "--\r\n" : "}"});
  return pieces;
}

}  // namespace sparkd::core
