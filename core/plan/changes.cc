#include "core/plan/changes.h"

#include <algorithm>
#include <map>

#include <fmt/core.h>
#include <google/protobuf/util/message_differencer.h>
#include <nlohmann/json.hpp>

#include "core/engine/registry.h"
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

std::string on_one_line(const std::string& text) {
  return contains(text, "\n") ? join(words_of(replace_all(text, "\n", " ")), " ") : text;
}

// Of two long texts, leaves out the words with which both begin and end.
std::string describe_change(const std::string& before, const std::string& after) {
  constexpr size_t kShort = 40;
  constexpr ptrdiff_t kKeptWords = 2;
  if (std::min(before.size(), after.size()) <= kShort)
    return fmt::format("{} -> {}", shown(on_one_line(before)), shown(on_one_line(after)));
  const Strings old = split(on_one_line(before), ' ');
  const Strings now = split(on_one_line(after), ' ');
  const ptrdiff_t head = std::ranges::mismatch(old, now).in1 - old.begin();
  const ptrdiff_t tail =
      std::mismatch(old.rbegin(), old.rend() - head, now.rbegin(), now.rend() - head).first - old.rbegin();
  const ptrdiff_t first = std::max<ptrdiff_t>(0, head - kKeptWords);
  const ptrdiff_t last = std::max<ptrdiff_t>(0, tail - kKeptWords);
  const auto middle = [&](const Strings& words) {
    return (first > 0 ? "… " : "") + join({words.begin() + first, words.end() - last}, " ") + (last > 0 ? " …" : "");
  };
  return middle(old) + " -> " + middle(now);
}

// The fields of a JSON object, under the dotted names that engines take for them. Empty for any other text.
Table fields_of(const std::string& key, const std::string& text) {
  constexpr size_t kMaxBytes = 2000;  // Which also limits the nesting.
  const auto object = nlohmann::json::parse(text.size() <= kMaxBytes ? text : "", nullptr, false);
  Table fields;
  if (!object.is_object()) return fields;
  for (const auto& item : object.items())
    fields[key + "." + item.key()] = item.value().is_string() ? item.value().get<std::string>() : item.value().dump();
  return fields;
}

// Groups the server's words by the flag that they follow. A flag that is given again has its last value, as for the
// engines. The script's other statements are one setting.
Table flags_of(const v1::Launch& launch) {
  const Result<Command> command =
      find_engine(launch.engine()).and_then([&](const Engine* engine) { return engine->parse(launch.command()); });
  if (!command) return {{"command", launch.command()}};
  Table table;
  const auto append = [&](const std::string& key, const std::string& text) {
    table[key] += (table[key].empty() ? "" : " ") + text;
  };
  std::string key = "command";
  for (const Word& word : command->words()) {
    if (!is_flag(word)) {
      append(key, word.value);
      continue;
    }
    const size_t equals = std::min(word.value.find('='), word.value.size());
    const size_t dot = std::min(word.value.find('.'), equals);
    key = "flag " + replace_all(word.value.substr(0, dot), "_", "-") + word.value.substr(dot, equals - dot);
    table[key] = word.value.substr(std::min(equals + 1, word.value.size()));
  }
  for (const Statement& statement : scan_shell(launch.command()).value_or(Script()).statements) {
    if (statement.front().span.begin == command->words().front().span.begin) continue;
    for (const Word& word : statement) append("script", word.value + (&word == &statement.back() ? ";" : ""));
  }
  return table;
}

void compare_settings(const Table& before, const Table& after, const Strings& ignored, Strings& changes) {
  for (const auto& [key, value] : after) {
    const auto old = before.find(key);
    if (has(ignored, key) || (old != before.end() && old->second == value)) continue;
    if (old == before.end()) {
      changes.push_back(fmt::format("{}: added{}", key, value.empty() ? "" : ", " + on_one_line(value)));
    } else if (const Table was = fields_of(key, old->second), now = fields_of(key, value);
               !was.empty() && !now.empty() && was != now) {
      compare_settings(was, now, {}, changes);
    } else {
      changes.push_back(key + ": " + describe_change(old->second, value));
    }
  }
  for (const auto& [key, value] : before) {
    if (!after.contains(key) && !has(ignored, key)) changes.push_back(key + ": removed");
  }
}

Table settings_of(const v1::Launch& launch) {
  const v1::Sandbox& sandbox = launch.sandbox();
  Table table = flags_of(launch);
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
  if (before.has_sandbox()) before.mutable_sandbox()->set_image_advice(after.sandbox().image_advice());
  before.set_recipe_name(after.recipe_name());
  before.set_wanted_port(after.wanted_port());
  *before.mutable_optional_flags() = after.optional_flags();
  if (MessageDifferencer::Equals(before, after)) return {};
  const Table old_settings = settings_of(masked(before));
  const Table new_settings = settings_of(masked(after));
  Strings changes;
  compare_settings(old_settings, new_settings, ignored, changes);
  if (MessageDifferencer::Equals(masked(before), masked(after))) changes.emplace_back("a secret has a new value");
  if (changes.empty() && old_settings == new_settings) {
    changes.emplace_back(before.command() != after.command()
                             ? "the command's text"
                             : "the executor's settings, the readiness check or the order of the mods");
  }
  return changes;
}

}  // namespace sparkd::core
