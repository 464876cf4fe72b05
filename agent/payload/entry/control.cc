#include "agent/payload/entry/control.h"

#include <algorithm>
#include <thread>

namespace entry {

Path control_path(const Path& name) {
  return required_variable(kDirVariable) / name;
}

void report(const char* event, std::optional<int> number) {
  const File file = open_file(control_path(kProgressFile), "ae");
  const std::string line = event + (number ? " " + std::to_string(*number) : "") + "\n";
  check(std::fputs(line.c_str(), file.get()) >= 0 && std::fflush(file.get()) == 0, "report progress");
}

bool was_started_before() {
  return std::ranges::count(read_fields(open_file(control_path(kProgressFile), "re"), '\n'), kStarted) > 0;
}

void await_hold_lifted() {
  while (std::filesystem::exists(control_path(kHoldFile))) std::this_thread::sleep_for(std::chrono::milliseconds(2));
}

Strings read_list(const char* name) {
  return read_fields(open_file(control_path(name), "re"), '\0');
}

Strings await_message() {
  // The pipe stays open, and for writing too, so that it loses nothing between two senders.
  static const File pipe = open_file(control_path(kMessagePipe), "r+e");
  Strings content;
  while (const std::optional<std::string> field = read_field(pipe, '\0')) {
    if (field == kEnd) return content;
    content.push_back(*field);
    if (field == kBegin) content.clear();
  }
  throw std::runtime_error("cannot read the agent's message");
}

Strings tagged(const Strings& fields, char tag) {
  Strings texts;
  for (const std::string& field : fields) {
    if (field.starts_with(tag)) texts.push_back(field.substr(1));
  }
  return texts;
}

}  // namespace entry
