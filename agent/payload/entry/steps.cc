#include <unistd.h>

#include <algorithm>

#include "agent/payload/entry/control.h"
#include "agent/payload/entry/environment.h"
#include "agent/payload/entry/process.h"
#include "agent/payload/entry/stages.h"

namespace entry {
namespace {

struct Step {
  std::optional<int> number;  // A post step has none.
  std::string kind;
  std::string label;
  int timeout_s = 0;
  std::string text;
};

// A restart must run a step again if the step has left a process behind. Such a process is found by two marks that it
// inherits: a descriptor, which a daemon may close, and a variable, which `env -i` drops and which cannot be read while
// a program is being loaded.
constexpr int kFirstDescriptor = 300;
constexpr const char* kStepVariable = "SPARKD_STEP";

// The path tells this rank's steps from those of other ranks that run without a container.
std::string mark_of(int number) {
  return control_path(kStepsFile).native() + ":" + std::to_string(number);
}

void mark_as_step(int number) {
  ::dup2(::fileno(open_file(control_path(kStepsFile), "re").get()), kFirstDescriptor + number);
  set_variable(kStepVariable, mark_of(number));
}

bool has_marked_process(int number) {
  const Path steps = control_path(kStepsFile);
  const std::string setting = kStepVariable + ("=" + mark_of(number));
  return std::ranges::any_of(std::filesystem::directory_iterator("/proc"), [&](const Path& process) {
    std::error_code gone;
    return std::filesystem::equivalent(process / "fd" / std::to_string(kFirstDescriptor + number), steps, gone) ||
           std::ranges::count(read_fields(open_if_readable(process / "environ"), '\0'), setting) > 0;
  });
}

[[noreturn]] void exec_mod(const Path& files, const Path& folder) {
  using std::filesystem::perms;
  std::filesystem::remove_all(folder);
  copy_folder(files, folder);
  std::filesystem::current_path(folder);
  set_variable("PWD", folder);
  std::filesystem::permissions("run.sh", perms::owner_exec | perms::group_exec | perms::others_exec,
                               std::filesystem::perm_options::add);
  const std::string first_line = read_field(open_file("run.sh", "re"), '\n').value_or("");
  const bool wants_missing_bash = first_line.find("bash") != std::string::npos && shell().filename() != "bash";
  if (first_line.starts_with("#!") && !wants_missing_bash) exec_program({"./run.sh"});
  exec_program({shell(), "./run.sh"});
}

// This runs in the step's own process. The mod memory-floor relies on that being a direct child of the future engine.
void perform(const Step& step) {
  check(std::freopen("/dev/null", "r", stdin) != nullptr, "open /dev/null");
  if (step.number) mark_as_step(*step.number);
  export_variables(read_list(kStepEnvFile));
  set_variable("WORKSPACE_DIR", std::filesystem::current_path());
  if (step.kind == kScriptStep) exec_script(step.text);
  const Path files = control_path(kStepFilesFolder) / std::to_string(*step.number);
  const Path target = step.kind == kCopyStep ? step.text : required_variable(kModsVariable) + "/" + step.text;
  if (step.kind == kModStep) exec_mod(files, target);
  copy_folder(files, target);
}

int run_step(const Step& step) {
  say(step.label, stdout);
  return run_child([&] { perform(step); }, step.timeout_s);
}

void run_post_steps(const Strings& fields) {
  while (await_message() != Strings{kRunPostSteps}) {
  }
  int status = 0;
  for (size_t index = 0; index < fields.size() && status == 0; ++index) {
    const std::string& field = fields[index];
    const size_t label = field.find(' ') + 1;
    const size_t colon = field.find(':');
    report(kPostStepBegan, static_cast<int>(index));
    status = run_step({{}, kScriptStep, field.substr(label, colon - label), std::stoi(field), field.substr(colon + 1)});
  }
  report(kPostStepsEnded, status);
}

}  // namespace

int run_steps() {
  constexpr size_t kFieldsPerStep = 5;
  const Strings fields = read_list(kStepsFile);
  for (size_t at = 0; at + kFieldsPerStep <= fields.size(); at += kFieldsPerStep) {
    const int number = std::stoi(fields[at]);
    report(kStepBegan, number);
    if (const int status =
            run_step({number, fields[at + 1], fields[at + 2], std::stoi(fields[at + 3]), fields[at + 4]});
        status != 0) {
      if (!std::filesystem::exists(control_path(kForgivingFile))) return status;
      report(kStepForgiven, status);
      break;
    }
    if (has_marked_process(number)) report(kStepLeftProcess, number);
  }
  // A restart does not run the steps again, so their work must outlast a power cut before they count as done.
  if (!fields.empty())
    check(::syncfs(::fileno(open_file("/", "re").get())) == 0, "write the mods' changes to the disk");
  return 0;
}

void schedule_post_steps(const Strings& release) {
  const Strings fields = tagged(release, kPostStepTag);
  if (fields.empty()) return;
  // The second fork spares the engine a child that it did not start.
  run_child([&] {
    const pid_t runner = ::fork();
    check(runner >= 0, "start a process");
    if (runner == 0) run_post_steps(fields);
  });
}

}  // namespace entry
