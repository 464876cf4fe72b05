#include "core/recipe/include.h"

#include "core/recipe/reader.h"
#include "core/recipe/yaml.h"

namespace sparkd::core {
namespace {

Result<Value> parse_document(const v1::Document& document) {
  Value root = TRY(parse_yaml(document.text(), document.source()));
  if (root.kind == Value::Kind::kMap) return root;
  return bad_input(root.is_null() ? "the file is empty" : "the file is not a recipe",
                   "a recipe is a YAML map with keys such as `model`, `container` and `command`", document.source());
}

// `depth` is how many levels merge. Below them, values are replaced.
void merge(Value& base, const Value& over, size_t depth, bool top) {
  std::map<std::string, size_t> places;
  for (const Value& member : base.items) places.emplace(member.key, places.size());
  for (const Value& member : over.items) {
    const auto place = places.find(member.key);
    Value& old = place != places.end() ? base.items[place->second] : base.items.emplace_back();
    if (depth > 1 && old.kind == Value::Kind::kMap && member.kind == Value::Kind::kMap) {
      merge(old, member, top && (member.key == "defaults" || member.key == "env") ? 1 : depth - 1, false);
    } else if (top && member.key == "overrides" && old.kind == Value::Kind::kList && member.kind == old.kind) {
      old.items.insert(old.items.end(), member.items.begin(), member.items.end());
    } else {
      old = member;
    }
  }
  std::erase_if(base.items, [&](const Value& member) { return member.is_null() && places.contains(member.key); });
}

}  // namespace

Result<std::optional<Value>> included_by(const v1::Document& document) {
  const Value root = TRY(parse_document(document));
  const Value* include = root.find("include");
  if (include == nullptr || include->is_null()) return std::nullopt;
  if (!include->is_scalar()) return Reader::wrong(*include, "the name of one recipe", "include: base");
  return *include;
}

Result<Value> merge_documents(const v1::Bundle& bundle) {
  Value merged{Value::Kind::kMap};
  if (bundle.recipe_size() > kMaxIncludeDepth + 1)
    return bad_input("too many recipes include each other", "merge some");
  for (int index = bundle.recipe_size() - 1; index >= 0; --index) {
    const Value root = TRY(parse_document(bundle.recipe(index)));
    if (const Value* include = root.find("include");
        include != nullptr && !include->is_null() && merged.items.empty()) {
      return bad_input("the recipe that this one includes was not sent", "add it to the bundle", include->place());
    }
    merge(merged, root, kMaxYamlDepth, true);
    merged.source = root.source;
  }
  return merged;
}

}  // namespace sparkd::core
