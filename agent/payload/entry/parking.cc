#include <fcntl.h>
#include <unistd.h>

#include "agent/payload/entry/control.h"
#include "agent/payload/entry/environment.h"
#include "agent/payload/entry/process.h"
#include "agent/payload/entry/stages.h"

namespace entry {
namespace {

// Each script only starts Python, but a mod can make that do anything.
constexpr unsigned kScriptTimeoutSeconds = 60;

// Another user could not open the file.
void pass_progress_file() {
  const int file = ::open(control_path(kProgressFile).c_str(), O_RDWR | O_APPEND);
  check(::dup2(file, kProgressDescriptor) >= 0, "open the progress file");
  if (file != kProgressDescriptor) ::close(file);
}

void park(const Strings& message) {
  report(kParking);
  const auto as_the_engine = [&] {
    pass_progress_file();
    export_variables(message);
    guard_hub_token();
    switch_user();
    exec_engine(message);
  };
  if (run_child(as_the_engine, kScriptTimeoutSeconds) != 0) report(kUnparked);
}

}  // namespace

void inspect_engine() {
  for (const std::string& script : read_fields(open_if_readable(control_path(kInspectFile)), '\0')) {
    const auto inspect = [&] {
      pass_progress_file();
      exec_script(script);
    };
    run_child(inspect, kScriptTimeoutSeconds);
  }
}

Strings await_release() {
  // An agent that has started again may repeat its message.
  for (bool parked = false;; parked = true) {
    Strings message = await_message();
    if (message.empty() || message.front() != kPark) return message;
    if (!parked) park(message);
  }
}

}  // namespace entry
