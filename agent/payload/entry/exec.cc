#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdlib>

#include "agent/payload/entry/control.h"
#include "agent/payload/entry/environment.h"
#include "agent/payload/entry/process.h"
#include "agent/payload/entry/stages.h"

namespace entry {
namespace {

std::string unescape(std::string text) {
  for (size_t at = 0; (at = text.find("\\x", at)) != std::string::npos; ++at)
    text.replace(at, 4, 1, static_cast<char>(std::stoi(text.substr(at + 2, 2), nullptr, 16)));
  return text;
}

// Returns the variable's value, and unsets it.
std::string take_variable(const std::string& name) {
  std::string value = variable(name);
  ::unsetenv(name.c_str());
  return value;
}

}  // namespace

void exec_beside_rank(Strings words) {
  if (const std::string text = take_variable(kTerminalSizeVariable); !text.empty()) {
    const winsize size{static_cast<uint16_t>(std::stoul(text)),
                       static_cast<uint16_t>(std::stoul(text.substr(text.find(' '))))};
    ::ioctl(STDIN_FILENO, TIOCSWINSZ, &size);
  }
  Strings fields = read_list(kEnvFile);
  for (int index = 0;; ++index) {
    const std::string field = take_variable(kExecFieldPrefix + std::to_string(index));
    if (field.empty()) break;
    fields.push_back(unescape(field));
  }
  export_variables(fields);
  guard_hub_token();
  for (std::string& word : words) word = unescape(word);
  exec_program(words.empty() ? Strings{shell()} : words);
}

}  // namespace entry
