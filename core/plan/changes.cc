#include "core/plan/changes.h"

#include <algorithm>
#include <map>

#include <fmt/core.h>
#include <google/protobuf/util/message_differencer.h>

#include "core/model/secrets.h"
#include "core/shell/scan.h"
#include "core/text/sizes.h"

namespace sparkd::core {
namespace {

using google::protobuf::util::MessageDifferencer;
using Table = std::map<std::string, std::string>;

std::string shown(const std::string& text) {
  return text.empty() ? "(empty)" : text;
}

// Groups the command's words by the flag that they follow.
Table flags_of(const std::string& command) {
  Table table;
  for (const Statement& statement : scan_shell(command).value_or(Script()).statements) {
    std::string key = "command";
    for (const Word& word : statement) {
      if (word.value.starts_with('-')) key = "flag " + word.value.substr(0, word.value.find('='));
      const size_t value_start = word.value.starts_with('-') ? key.size() - std::string_view("flag").size() : 0;
      std::string& values = table[key];
      if (value_start <= word.value.size()) values += (values.empty() ? "" : " ") + word.value.substr(value_start);
    }
  }
  return table;
}

Table settings_of(const v1::Launch& launch) {
  const v1::Sandbox& sandbox = launch.sandbox();
  Table table = flags_of(launch.command());
  table["engine"] = launch.engine();
  table["model"] = launch.model();
  table["nodes"] = std::to_string(launch.node_count());
  table["executor"] = lower(v1::Executor_Name(sandbox.executor()));
  if (!sandbox.image().empty()) table["image"] = sandbox.image();
  if (launch.master_port() != 0) table["master port"] = std::to_string(launch.master_port());
  if (!launch.pinned_nodes().empty())
    table["--node"] = join({launch.pinned_nodes().begin(), launch.pinned_nodes().end()}, ",");
  const v1::Supervision& own = launch.supervision();
  if (launch.gateway_only()) table["expose"] = "gateway";
  if (own.has_max_restarts()) table["max_restarts"] = std::to_string(own.max_restarts());
  if (own.only_warn()) table["on_hang"] = "warn";
  if (own.hang_timeout_s() != 0) table["hang_timeout_s"] = std::to_string(own.hang_timeout_s());
  if (own.probe_interval_s() != 0) table["probe_interval_s"] = std::to_string(own.probe_interval_s());
  if (own.no_nccl_probe()) table["nccl_probe"] = "false";
  if (own.has_fast_start()) table["fast_start"] = own.fast_start() ? "true" : "false";
  if (own.has_memory_floor_bytes()) table["memory_floor"] = memory_text(own.memory_floor_bytes());
  for (const v1::Variable& variable : launch.env()) table["variable " + variable.name()] = variable.value();
  for (const v1::Mount& mount : sandbox.mounts())
    table["mount " + mount.target()] = mount.source() + (mount.read_only() ? ":ro" : "");
  constexpr size_t kShownDigits = 12;
  for (const v1::Blob& mod : launch.mods()) table["mod " + mod.name()] = mod.digest().substr(0, kShownDigits);
  for (const auto* steps : {&launch.before(), &launch.after()}) {
    for (const v1::Step& step : *steps)
      table[step.name()] = step.digest().empty() ? step.text() : step.digest().substr(0, kShownDigits);
  }
  for (const v1::Model& model : launch.models()) {
    if (!model.revision().empty()) table["revision of " + model.repository()] = model.revision();
  }
  for (const v1::Blob& file : launch.tuned())
    table["tuned file " + file.name()] = file.digest().substr(0, kShownDigits);
  return table;
}

}  // namespace

Strings describe_changes(v1::Launch before, const v1::Launch& after, const Strings& ignored) {
  // These fields say how the launch came about, not what it runs.
  before.set_engine_reason(after.engine_reason());
  before.set_recipe_name(after.recipe_name());
  before.set_wanted_port(after.wanted_port());
  if (MessageDifferencer::Equals(before, after)) return {};
  const Table old_settings = settings_of(masked(before));
  const Table new_settings = settings_of(masked(after));
  Strings changes;
  for (const auto& [key, value] : new_settings) {
    if (has(ignored, key)) continue;
    const auto old = old_settings.find(key);
    if (old == old_settings.end()) {
      changes.push_back(fmt::format("{}: added{}", key, value.empty() ? "" : ", " + value));
    } else if (old->second != value) {
      changes.push_back(fmt::format("{}: {} -> {}", key, shown(old->second), shown(value)));
    }
  }
  for (const auto& [key, value] : old_settings) {
    if (!new_settings.contains(key) && !has(ignored, key)) changes.push_back(key + ": removed");
  }
  if (MessageDifferencer::Equals(masked(before), masked(after))) changes.emplace_back("a secret has a new value");
  if (changes.empty() && old_settings == new_settings) {
    changes.emplace_back(before.command() != after.command()
                             ? "the command's text"
                             : "the executor's settings, the readiness check or the order of the mods");
  }
  return changes;
}

}  // namespace sparkd::core
