#include "core/cluster_file/cluster_file.h"

#include "core/gateway/alias.h"
#include "core/model/names.h"
#include "core/recipe/json.h"
#include "core/recipe/reader.h"
#include "core/recipe/yaml.h"

namespace sparkd::core {
namespace {

Result<> check_keys(const Reader& map, std::string_view keys) {
  const Strings known = words_of(keys);
  for (const Value& member : map.members()) {
    if (!has(known, member.key))
      return bad_input(fmt::format("unknown key `{}`{}", member.key, did_you_mean(member.key, known)),
                       "the keys here are " + join(known, ", "), member.place());
  }
  return {};
}

Result<> read_pairs(Reader& entry, const char* key, Strings& pairs) {
  const Reader map = TRY(entry.map(key));
  for (const Value& member : map.members()) {
    if (member.is_null()) return Reader::wrong(member, "a value", member.key + ": \"\"");
    pairs.push_back(member.key + "=" + (member.is_scalar() ? TRY(Reader::scalar(member)) : json_text(member)));
  }
  return {};
}

Result<ClusterFile::Deployment> read_deployment(Reader entry, const Value& written) {
  TRY(at(written.place(), check_name(written.key, "deployment")));
  TRY(check_keys(entry,
                 "recipe tp pp dp port image executor nodes mods volumes options env args replicas on_demand "
                 "idle_timeout expose"));
  ClusterFile::Deployment deployment{written.key, written.place(), {{"--name", {written.key}}}};
  auto& parameters = deployment.parameters;
  for (const std::string& key : words_of("recipe tp pp dp port image executor replicas idle_timeout expose")) {
    if (const Value* value = entry.value(key);
        key == "recipe" && value != nullptr && value->kind == Value::Kind::kMap) {
      deployment.recipe_text = json_text(*value);
      parameters["RECIPE"] = {"its recipe"};
    } else if (const auto text = TRY(entry.text(key))) {
      parameters[key == "recipe" ? "RECIPE" : "--" + replace_all(key, "_", "-")] = {*text};
    }
  }
  for (const auto& [key, flag] : {std::pair("nodes", "--node"), {"mods", "--apply-mod"}, {"volumes", "--volume"}})
    parameters[flag] = TRY(entry.texts(key));
  TRY(read_pairs(entry, "options", parameters["--option"]));
  TRY(read_pairs(entry, "env", parameters["--env"]));
  if (const auto on_demand = TRY(entry.flag("on_demand")))
    parameters["--option"].push_back(fmt::format("sparkd.on_demand={}", *on_demand));
  std::erase_if(parameters, [](const auto& it) { return it.second.empty(); });
  deployment.arguments = TRY(entry.texts("args"));
  if (!parameters.contains("RECIPE") && deployment.arguments.empty())
    return bad_input(written.key + " has no recipe", "add `recipe: FILE`, or an `image` and its command as `args`",
                     written.place());
  return deployment;
}

Result<std::string> read_parameters(Reader& entry, const char* key) {
  return TRY(entry.map(key)).members().empty() ? "" : json_text(*entry.value(key));
}

Result<v1::Alias> read_alias(const Reader& aliases, const Value& written) {
  v1::Alias alias;
  alias.set_name(written.key);
  if (written.is_scalar()) {
    alias.set_model(written.is_null() ? "" : written.text);
  } else {
    Reader entry = TRY(aliases.open(written));
    TRY(check_keys(entry, "model url api_key_secret defaults force"));
    alias.set_model(TRY(entry.text("model")).value_or(""));
    alias.set_url(TRY(entry.text("url")).value_or(""));
    alias.set_api_key_secret(TRY(entry.text("api_key_secret")).value_or(""));
    alias.set_defaults(TRY(read_parameters(entry, "defaults")));
    alias.set_forced(TRY(read_parameters(entry, "force")));
  }
  TRY(at(written.place(), check_alias(alias)));
  return alias;
}

}  // namespace

Result<ClusterFile> parse_cluster_file(std::string_view bytes, const std::string& source) {
  const Value root = TRY(parse_yaml(bytes, source));
  if (root.kind != Value::Kind::kMap)
    return bad_input("this is not a cluster file", "give it `deployments:`, `aliases:` or both", source);
  Strings warnings;
  Reader top(root, warnings);
  if (TRY(top.text("version")).value_or("1") != "1")
    return bad_input("this sparkd reads only version 1", "upgrade it, or write `version: 1`",
                     top.value("version")->place());
  TRY(check_keys(top, "version deployments aliases"));
  if (root.find("deployments") == nullptr && root.find("aliases") == nullptr)
    return bad_input("the file lists nothing", "give it `deployments:`, `aliases:` or both", source);
  ClusterFile file;
  const Reader deployments = TRY(top.map("deployments"));
  for (const Value& written : deployments.members())
    file.deployments.push_back(TRY(read_deployment(TRY(deployments.open(written)), written)));
  const Reader aliases = TRY(top.map("aliases"));
  for (const Value& written : aliases.members()) file.aliases.push_back(TRY(read_alias(aliases, written)));
  return file;
}

}  // namespace sparkd::core
