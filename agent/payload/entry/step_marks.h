#pragma once

// Finds out whether a step has left a process behind, in which case a restart must run that step again. A step's
// processes inherit two marks: a descriptor, which a daemon may close, and a variable, which `env -i` drops and which
// cannot be read while a program is being loaded.
namespace entry {

void mark_as_step(int number);
bool has_marked_process(int number);

}  // namespace entry
