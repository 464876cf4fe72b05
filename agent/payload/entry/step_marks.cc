#include "agent/payload/entry/step_marks.h"

#include <unistd.h>

#include <algorithm>

#include "agent/payload/entry/control.h"

namespace entry {
namespace {

constexpr int kFirstDescriptor = 300;
constexpr const char* kStepVariable = "SPARKD_STEP";

// The path tells this rank's steps from those of other ranks that run without a container.
std::string mark_of(int number) {
  return control_path(kStepsFile).native() + ":" + std::to_string(number);
}

}  // namespace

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

}  // namespace entry
