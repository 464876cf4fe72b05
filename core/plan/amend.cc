#include "core/plan/amend.h"

#include "core/recipe/sandbox.h"

namespace sparkd::core {
namespace {

using RunOptions = v1::RunOptions;

// An option that is one field.
struct SingleOption {
  const char* names;
  int field;
};
constexpr auto kSingleOptions = std::to_array<SingleOption>({
    {"image container", RunOptions::kImageFieldNumber},
    {"executor", RunOptions::kExecutorFieldNumber},
    {"node nodes", RunOptions::kNodesFieldNumber},
    {"master_port", RunOptions::kMasterPortFieldNumber},
    {"ray no_ray", RunOptions::kRayFieldNumber},
    {"solo", RunOptions::kSoloFieldNumber},
    {"launch_script", RunOptions::kScriptFieldNumber},
    {"no_cache_dirs", RunOptions::kNoCachesFieldNumber},
    {"no_tuned", RunOptions::kNoTunedFieldNumber},
    {"offline", RunOptions::kOfflineFieldNumber},
    {"no_fetch", RunOptions::kNoFetchFieldNumber},
});

const google::protobuf::FieldDescriptor* field_of(const SingleOption& option) {
  return RunOptions::descriptor()->FindFieldByNumber(option.field);
}

bool is_given(const RunOptions& options, const SingleOption& option) {
  const auto* field = field_of(option);
  return field->is_repeated() ? RunOptions::GetReflection()->FieldSize(options, field) > 0
                              : RunOptions::GetReflection()->HasField(options, field);
}

template <typename List, typename Test>
bool erase_from(List& list, Test test) {
  const auto rest = std::remove_if(list.begin(), list.end(), test);
  const bool found = rest != list.end();
  list.erase(rest, list.end());
  return found;
}

std::string plain_name(const std::string& text) {
  return replace_all(text.substr(std::min(text.find_first_not_of('-'), text.size())), "-", "_");
}

// A setting such as `speculative_config` covers its fields too.
bool covers(const std::string& setting, const std::string& text, const Options& known) {
  const std::string other = setting_of(text, known);
  return other == setting || (other.starts_with(setting + ".") && setting != "sparkd");
}

std::optional<std::string> flag_in(const std::string& word) {
  return is_flag(Word{{}, word}) ? std::optional(word.substr(0, word.find('='))) : std::nullopt;
}

bool drop_flag(RunOptions& options, const std::string& setting, const Options& known) {
  const auto before = std::exchange(*options.mutable_args(), {});
  bool dropping = false;
  for (const std::string& word : before) {
    if (const auto flag = flag_in(word)) dropping = covers(setting, *flag, known);
    if (!dropping) options.add_args(word);
  }
  return options.args_size() < before.size();
}

bool drop_setting(RunOptions& options, const std::string& setting, const Options& known) {
  const bool had_flag = drop_flag(options, setting, known);
  return erase_from(*options.mutable_overrides(),
                    [&](const v1::Setting& it) { return covers(setting, it.key(), known); }) ||
         had_flag;
}

bool drop_variable(RunOptions& options, const std::string& name) {
  return erase_from(*options.mutable_env(), [&](const v1::Variable& it) { return it.name() == name; });
}

std::string mount_target(const std::string& volume) {
  return parse_mount(volume).value_or(v1::Mount()).target();
}

bool drop_mount(RunOptions& options, const std::string& target) {
  return erase_from(*options.mutable_volumes(), [&](const std::string& it) { return mount_target(it) == target; });
}

void make_way_for(const v1::Setting& given, RunOptions& options, const Options& known) {
  const auto is_same = [&](const v1::Setting& it) { return it.key() == given.key() && it.value() == given.value(); };
  if (is_executor_list(given.key())) {
    erase_from(*options.mutable_overrides(), is_same);
    return;
  }
  const std::string setting = setting_of(given.key(), known);
  if (setting == "model" && std::ranges::none_of(options.overrides(), is_same))
    drop_setting(options, "model_revision", known);
  if (setting == "container") options.clear_image();
  if (has(words_of("tensor_parallel pipeline_parallel data_parallel"), setting) && given.value() != "1")
    options.clear_solo();
  drop_setting(options, setting, known);
}

}  // namespace

std::string setting_of(const std::string& text, const Options& known) {
  for (const std::string& key : known.keys()) {
    if (has(known.find(key)->flag, text)) return key;
  }
  const std::string name = plain_name(text);
  if (name.starts_with("no_") && known.find(name) == nullptr && known.find(name.substr(3)) != nullptr)
    return known.canonical_key(name.substr(3));
  return known.canonical_key(name);
}

void amend(v1::RunOptions& options, const v1::RunOptions& given, const Options& known) {
  for (const v1::Setting& setting : given.overrides()) make_way_for(setting, options, known);
  for (const std::string& word : given.args()) {
    if (const auto flag = flag_in(word)) drop_flag(options, setting_of(*flag, known), known);
  }
  for (const v1::Variable& variable : given.env()) drop_variable(options, variable.name());
  for (const std::string& volume : given.volumes()) drop_mount(options, mount_target(volume));
  for (const std::string& degree : words_of(given.solo() ? "tensor_parallel pipeline_parallel data_parallel" : ""))
    drop_setting(options, degree, known);
  if (!given.nodes().empty()) options.clear_nodes();
  options.MergeFrom(given);
}

bool take_back(v1::RunOptions& options, const std::string& name, const Options& known) {
  static const std::map<std::string, std::string> keys{
      {"tp", "tensor_parallel"}, {"pp", "pipeline_parallel"},
      {"dp", "data_parallel"},   {"gpu_mem", "gpu_memory_utilization"},
      {"image", "container"},    {"idle_timeout", "sparkd.idle_timeout_s"}};
  const std::string plain = plain_name(name);
  if (plain.empty()) return false;
  bool found = drop_variable(options, name.starts_with("env.") ? name.substr(4) : name);
  found = drop_mount(options, name) || found;
  for (const std::string& setting :
       {setting_of(name, known), keys.contains(plain) ? keys.at(plain) : "sparkd." + plain})
    found = drop_setting(options, setting, known) || found;
  for (const SingleOption& option : kSingleOptions) {
    if (!has(words_of(option.names), plain) || !is_given(options, option)) continue;
    RunOptions::GetReflection()->ClearField(&options, field_of(option));
    found = true;
    for (const std::string& variable : words_of(plain == "offline" ? "HF_HUB_OFFLINE TRANSFORMERS_OFFLINE" : ""))
      drop_variable(options, variable);
  }
  return found;
}

Strings settings_in(const v1::RunOptions& options) {
  Strings names;
  const auto add = [&](const std::string& name) {
    if (!has(names, name)) names.push_back(name);
  };
  for (const v1::Setting& setting : options.overrides()) add(setting.key());
  for (const v1::Variable& variable : options.env()) add(variable.name());
  for (const std::string& word : options.args()) {
    if (const auto flag = flag_in(word)) add(*flag);
  }
  for (const std::string& volume : options.volumes()) add(mount_target(volume));
  for (const SingleOption& option : kSingleOptions) {
    if (is_given(options, option)) add(replace_all(words_of(option.names).front(), "_", "-"));
  }
  return names;
}

}  // namespace sparkd::core
