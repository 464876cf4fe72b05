#pragma once

#include <optional>

#include "agent/payload/entry/protocol.h"
#include "agent/payload/entry/system.h"

// The entrypoint's end of the control directory. The entrypoint has one thread.
namespace entry {

Path control_path(const Path& name);

// Appends an event to the progress file.
void report(const char* event, std::optional<int> number = {});
bool was_started_before();

// Blocks until the agent allows the steps to run.
void await_hold_lifted();

// Returns the fields of one of the directory's lists.
Strings read_list(const char* name);
// Blocks until a whole message has come, and returns its content.
Strings await_message();
// Returns the text of each field that has the tag.
Strings tagged(const Strings& fields, char tag);

}  // namespace entry
