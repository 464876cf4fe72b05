#include "core/recipe/sections.h"

namespace sparkd::core {
namespace {

constexpr uint32_t kDefaultTimeout = 3600;

Result<std::vector<Hook>> read_list(Reader& top, const std::string& key) {
  std::vector<Hook> hooks;
  for (const Value* written : top.items(key)) {
    Hook& hook = hooks.emplace_back();
    hook.step.set_name(fmt::format("{} {}", key, hooks.size()));
    hook.step.set_kind(v1::Step::SCRIPT);
    hook.step.set_timeout_s(kDefaultTimeout);
    if (written->is_scalar()) {
      hook.step.set_text(written->kind == Value::Kind::kBool ? lower(written->text) : written->text);
      continue;
    }
    Reader entry = TRY(top.open(*written));
    if (key == "pre_exec" && entry.value("copy") != nullptr) {
      hook.copied = TRY(entry.word("copy"));
      hook.step.set_kind(v1::Step::COPY);
      hook.step.set_text(TRY(entry.text("dest")).value_or(""));
      hook.step.set_timeout_s(0);
      entry.warn_unsupported({"source_host"}, "the files are read where the client runs");
    } else if (const auto command = TRY(entry.text("command"))) {
      hook.step.set_text(*command);
      hook.step.set_timeout_s(TRY(entry.seconds("timeout")).value_or(kDefaultTimeout));
    } else {
      return Reader::wrong(*written, "a command", "'text in quotes', which a command that holds `: ` needs");
    }
    TRY(entry.finish());
  }
  return hooks;
}

}  // namespace

Result<> read_hooks(Reader& top, Recipe& recipe) {
  for (Hook& hook : TRY(read_list(top, "pre_exec"))) recipe.before.push_back(std::move(hook));
  recipe.after = TRY(read_list(top, "post_exec"));
  recipe.on_client = TRY(read_list(top, "post_commands"));
  recipe.stop_after_hooks = TRY(top.flag("stop_after_post")).value_or(false);
  if (recipe.after.empty() && recipe.on_client.empty()) {
    top.warn_unsupported({"stop_after_post"}, "the recipe has no `post_exec` or `post_commands`");
    recipe.stop_after_hooks = false;
  }
  return {};
}

}  // namespace sparkd::core
