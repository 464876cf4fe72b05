#include "core/recipe/yaml.h"

#include <algorithm>
#include <map>
#include <sstream>

#include <re2/re2.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include "core/recipe/encoding.h"
#include "core/text/text.h"

namespace sparkd::core {
namespace {

constexpr size_t kWeightOfAValue = 16;

// Turns the alternating keys and values of a map into its members.
std::vector<Value> members_of(std::vector<Value> flat, const YAML::Mark& mark) {
  std::vector<Value> members;
  std::map<std::string, size_t> places;
  const auto put = [&](Value member, bool replace) {
    const auto [place, added] = places.emplace(member.key, members.size());
    if (added) {
      members.push_back(std::move(member));
    } else if (replace) {
      members[place->second] = std::move(member);
    }
  };
  for (size_t at = 0; at + 1 < flat.size(); at += 2) {
    const Value& key = flat[at];
    Value& value = flat[at + 1];
    if (!key.is_scalar())
      throw YAML::Exception(mark, "a key is a list or a map; quote a value that starts with a brace");
    if (key.text == "<<") {
      for (const Value& merged : value.kind == Value::Kind::kList ? value.items : std::vector{value}) {
        if (merged.kind != Value::Kind::kMap) throw YAML::Exception(mark, "`<<` takes a map or a list of maps");
        for (const Value& member : merged.items) put(member, false);
      }
    } else {
      value.key = key.text;
      value.line = key.line;
      put(std::move(value), true);
    }
  }
  return members;
}

Value go_value(const std::string& text) {
  if (has(words_of("true True TRUE false False FALSE"), text)) return {Value::Kind::kBool, lower(text)};
  return {to_number(text) ? Value::Kind::kNumber : Value::Kind::kText, text};
}

// Builds the tree from the parser's events, so that the limits hold before memory is spent.
class Builder : public YAML::EventHandler {
 public:
  Builder(const std::string& source, YamlDialect dialect)
      : source_(std::make_shared<const std::string>(source)), go_(dialect == YamlDialect::kGo) {}

  Value take() { return std::move(root_); }

  void OnDocumentStart(const YAML::Mark& /*mark*/) override {}
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override { scalar(mark, anchor, {}); }
  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& text) override {
    if (contains(text, {"\0", 1})) throw YAML::Exception(mark, "a value holds a zero byte");
    if (go_ && tag == "!reset") return scalar(mark, anchor, {Value::Kind::kNull, tag});
    if (go_ && (tag == "?" || tag == "!override")) return scalar(mark, anchor, go_value(text));
    const bool quoted = tag == "!" || tag == "tag:yaml.org,2002:str";
    if (!quoted && tag != "?" && !tag.starts_with("tag:yaml.org,2002:")) {
      throw YAML::Exception(mark, fmt::format("unknown tag {}; quote a value that starts with `!`", tag));
    }
    scalar(mark, anchor, quoted ? text_value(text) : plain_value(text));
  }
  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end()) throw YAML::Exception(mark, "an alias refers to the value that holds it");
    check_depth(mark, found->second.height);
    spend(mark, found->second.weight);
    add(found->second, YAML::NullAnchor, mark);
  }
  void OnSequenceStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    open(mark, tag, anchor, Value::Kind::kList);
  }
  void OnMapStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    open(mark, tag, anchor, Value::Kind::kMap);
  }
  void OnSequenceEnd() override { close(); }
  void OnMapEnd() override { close(); }

 private:
  struct Measured {
    Value value;
    size_t weight = kWeightOfAValue;
    size_t height = 0;
  };
  struct Open {
    Measured node;
    YAML::anchor_t anchor;
    YAML::Mark mark;
  };

  void spend(const YAML::Mark& mark, size_t weight) {
    spent_ += weight;
    if (spent_ > kMaxYamlWeight) throw YAML::Exception(mark, "with its aliases written out, the file is too large");
  }
  void check_depth(const YAML::Mark& mark, size_t height) const {
    if (open_.size() + height > kMaxYamlDepth) {
      throw YAML::Exception(mark, fmt::format("values are nested more than {} deep", kMaxYamlDepth));
    }
  }
  void scalar(const YAML::Mark& mark, YAML::anchor_t anchor, Value value) {
    const size_t weight = kWeightOfAValue + value.text.size();
    spend(mark, weight);
    add({std::move(value), weight}, anchor, mark);
  }
  void open(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor, Value::Kind kind) {
    check_depth(mark, 1);
    spend(mark, kWeightOfAValue);
    const bool tagged = go_ && (tag == "!reset" || tag == "!override");
    open_.push_back(
        {{Value{tagged && tag == "!reset" ? Value::Kind::kNull : kind, tagged ? tag : ""}, kWeightOfAValue, 1},
         anchor,
         mark});
  }
  void close() {
    Open last = std::move(open_.back());
    open_.pop_back();
    Value& value = last.node.value;
    if (value.kind == Value::Kind::kMap) value.items = members_of(std::move(value.items), last.mark);
    add(std::move(last.node), last.anchor, last.mark);
  }
  void add(Measured node, YAML::anchor_t anchor, const YAML::Mark& mark) {
    node.value.line = mark.line + 1;
    node.value.source = source_;
    if (anchor != YAML::NullAnchor) {
      spend(mark, node.weight);
      anchors_[anchor] = node;
    }
    if (open_.empty()) {
      root_ = std::move(node.value);
      return;
    }
    Measured& parent = open_.back().node;
    parent.weight += node.weight;
    parent.height = std::max(parent.height, node.height + 1);
    parent.value.items.push_back(std::move(node.value));
  }

  std::shared_ptr<const std::string> source_;
  bool go_;
  Value root_;
  std::vector<Open> open_;
  std::map<YAML::anchor_t, Measured> anchors_;
  size_t spent_ = 0;
};

// Refuses what pasting leaves behind, which yaml-cpp would take for part of a key, or report on another line.
Result<> check_lines(const std::string& text, const std::string& source) {
  static const RE2 odd_space("^(?:- *)?(?:[\\w.-]+:|-)\u00a0");
  int number = 0;
  for (const std::string& line : split(text, '\n')) {
    ++number;
    const std::string_view content = trim(line);
    if (content.empty() || content.starts_with('#')) continue;
    const auto place = [&] { return fmt::format("{}:{}", source, number); };
    if (line.starts_with("```"))
      return bad_input("the line is a Markdown code fence", "delete it, and the one that matches it", place());
    if (RE2::PartialMatch(std::string(content), odd_space))
      return bad_input("the line has a no-break space where YAML needs a plain one", "type the space again", place());
    const bool no_break = content.starts_with("\xc2\xa0");
    if (no_break || line.starts_with('\t')) {
      return bad_input(fmt::format("the line is indented with a {}", no_break ? "no-break space" : "tab"),
                       "indent with plain spaces, as YAML requires", place());
    }
  }
  return {};
}

// Appends a comment, because yaml-cpp notices an unclosed quote only if the text ends in mid-line. UTF-16, which starts
// with a zero byte among its first four, is left for yaml-cpp to decode.
Result<std::string> parser_input(std::string_view bytes, const std::string& source) {
  constexpr std::string_view kWideComment("\0\n\0#\0", 5);  // Big-endian from the first byte, little from the second.
  if (const size_t zero = bytes.substr(0, 4).find('\0'); zero != std::string_view::npos)
    return std::string(bytes).append(kWideComment.substr(zero % 2, 4));
  const std::string text = TRY(decode_text(bytes, source));
  TRY(check_lines(text, source));
  return text + (text.ends_with('\n') ? "#" : "\n#");
}

}  // namespace

Result<Value> parse_yaml(std::string_view bytes, const std::string& source, YamlDialect dialect) {
  if (bytes.size() > kMaxYamlBytes) {
    return bad_input(fmt::format("the file is larger than the limit of {} KiB", kMaxYamlBytes / 1024),
                     "check that it is the file you meant", source);
  }
  const std::string text = TRY(parser_input(bytes, source));
  std::istringstream stream(text);
  try {
    YAML::Parser parser(stream);
    Builder builder(source, dialect);
    parser.HandleNextDocument(builder);
    Value root = builder.take();
    if (parser.HandleNextDocument(builder)) {
      if (const Value more = builder.take(); !more.is_null()) {
        return bad_input("bad YAML: this line lies outside the document above it",
                         "indent it like the lines it belongs with, and keep one document to a file",
                         fmt::format("{}:{}", source, more.line));
      }
    }
    return root;
  } catch (const YAML::Exception& error) {
    const bool unclosed = error.msg == YAML::ErrorMsg::EOF_IN_SCALAR;
    const auto last_line = std::max<ptrdiff_t>(1, std::ranges::count(text, '\n'));
    return bad_input("bad YAML: " + (unclosed ? "a quote is never closed" : error.msg),
                     "check the indentation, quotes and brackets on that line and above it",
                     fmt::format("{}:{}", source, std::clamp<ptrdiff_t>(error.mark.line + 1, 1, last_line)));
  }
}

}  // namespace sparkd::core
