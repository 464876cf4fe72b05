#include "core/experiments/prompts.h"

#include <re2/re2.h>

#include "core/recipe/encoding.h"
#include "core/recipe/json.h"
#include "core/recipe/reader.h"
#include "core/recipe/yaml.h"
#include "core/report/json.h"

namespace sparkd::core {
namespace {

// YAML makes 0.1 of `0.10` and True of `yes`, so those are looked up in the file's lines again.
Result<std::string> wording_of(const Value& value, const Strings& lines) {
  static const RE2 word(R"(([^\s,\[\]{}]+))");
  static const RE2 thousands(R"(\d,\d{3})");
  if (value.kind == Value::Kind::kText && !trim(value.text).empty()) return Reader::scalar(value);
  const std::string line = value.line > 0 && value.line <= std::ssize(lines) ? lines[value.line - 1] : "";
  re2::StringPiece rest(line);
  const bool is_plain = value.kind == Value::Kind::kNumber || value.kind == Value::Kind::kBool;
  for (std::string written;
       is_plain && !RE2::PartialMatch(line, thousands) && RE2::FindAndConsume(&rest, word, &written);) {
    if (const Value read = plain_value(written); read.kind == value.kind && read.text == value.text) return written;
  }
  return bad_input(fmt::format("the detail is read as `{:.60}`, which is not text", python_text(value)),
                   "put it in quotes, as in '9,000' or 'Total: 5'", value.place());
}

// Each detail is a list of wordings, of which the answer needs one.
Result<Json> read_details(Reader& entry, const Strings& lines) {
  Json details = Json::array();
  for (const Value* detail : entry.items("details")) {
    Json wordings = Json::array();
    if (detail->kind != Value::Kind::kList || detail->items.empty()) {
      wordings.push_back(TRY(wording_of(*detail, lines)));
    } else {
      for (const Value& wording : detail->items) wordings.push_back(TRY(wording_of(wording, lines)));
    }
    if (!has(details, wordings)) details.push_back(wordings);
  }
  if (!details.empty()) return details;
  return bad_input("the prompt has no `details`", "list what its answer must contain", entry.place("details"));
}

Result<Json> read_prompt(Reader entry, size_t number, const Strings& lines, const ReadDocument& read) {
  Strings parts;
  for (const Value* file : entry.items("file")) {
    const std::string path = TRY(Reader::scalar(*file));
    const Result<std::string> bytes = read(path);
    if (!bytes) return bad_input(bytes.error().cause, "give a path from the folder of the prompts", file->place());
    parts.push_back(TRY(decode_text(*bytes, path)));
  }
  if (const auto text = TRY(entry.text("prompt"))) parts.push_back(*text);
  if (trim(join(parts, "")).empty())
    return bad_input("the entry has no `prompt`", "add one, or a `file`", entry.place("prompt"));
  Json prompt;
  prompt["name"] = TRY(entry.text("name")).value_or(fmt::format("prompt {}", number));
  if (const auto system = TRY(entry.text("system")))
    prompt["messages"].push_back({{"role", "system"}, {"content", *system}});
  prompt["messages"].push_back({{"role", "user"}, {"content", join(parts, "\n\n")}});
  prompt["details"] = TRY(read_details(entry, lines));
  TRY(entry.finish());
  return prompt;
}

}  // namespace

Result<std::string> compile_prompts(std::string_view bytes, const std::string& source, const ReadDocument& read,
                                    Strings& warnings) {
  const Value root = TRY(parse_yaml(bytes, source));
  const Strings lines = split(decode_text(bytes, source).value_or(""), '\n');
  const Value wrapped{.kind = Value::Kind::kMap, .items = {{.kind = root.kind, .items = root.items, .key = "prompts"}}};
  Reader top =
      TRY(at(source, Reader(root, warnings).open(root.kind == Value::Kind::kList || root.is_null() ? wrapped : root)));
  Json compiled{{"request", Json::object()}, {"prompts", Json::array()}};
  Reader request = TRY(top.map("request"));
  for (const Value& member : request.members())
    compiled["request"][member.key] = Json::parse(json_text(member), nullptr, false);
  Strings names;
  size_t details = 0;
  size_t size = 0;
  for (const Value* entry : top.items("prompts")) {
    Json prompt = TRY(read_prompt(TRY(top.open(*entry)), names.size() + 1, lines, read));
    if (has(names, prompt["name"].get<std::string>()))
      return bad_input("two prompts have this name", "give each its own", entry->place());
    names.push_back(prompt["name"]);
    details += prompt["details"].size();
    size += dump(prompt, -1).size();
    if (names.size() > kMaxPrompts || details > kMaxDetails || size > kMaxPromptsBytes)
      return bad_input(
          fmt::format("the limits are {} prompts, {} details and 64 MiB of text", kMaxPrompts, kMaxDetails),
          "split the file", entry->place());
    compiled["prompts"].push_back(std::move(prompt));
  }
  if (names.empty())
    return bad_input("the file has no `prompts`", "list entries, each with a `prompt` and its `details`", source);
  TRY(top.finish());
  return dump(compiled, -1);
}

}  // namespace sparkd::core
