#pragma once

#include <functional>

#include "agent/payload/entry/system.h"

// Starts programs, always through the image's shell, so that each sees what the image's $BASH_ENV sets up. One thread.
namespace entry {

// Returns the path of bash, or of sh where the image has no bash. The recipe's own $PATH plays no part.
Path shell();

// Replaces this process with `shell -c SCRIPT`. The script finds the shell's path in $0, and the arguments in $@.
[[noreturn]] void exec_script(const std::string& script, const Strings& arguments = {});
// Replaces this process with a program from the $PATH.
[[noreturn]] void exec_program(const Strings& words);

// Runs `work` in a child process, and returns the exit status as a shell gives it. After `timeout_s`, unless that is 0,
// the child's process group is ended and the status is 124, as with timeout(1).
int run_child(const std::function<void()>& work, unsigned timeout_s = 0);

}  // namespace entry
