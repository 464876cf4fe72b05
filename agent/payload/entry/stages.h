#pragma once

#include "agent/payload/entry/system.h"

// The stages of a start, which main.cc calls in this order, on its one thread. A new stage gets a file, a line here and
// a call there.
namespace entry {

// Runs the mods, copies and hooks that prepare the rank, each in a child process with no input. Returns 0, or the exit
// status of the step that has failed the start.
int run_steps();
// Runs the scripts that report which engine the steps have left.
void inspect_engine();
// Blocks until the release has come, and parks the engine meanwhile if the agent asks for that.
Strings await_release();
// Leaves a process behind that runs the release's post steps when the agent asks for them.
void schedule_post_steps(const Strings& release);
// Gives the workspace and the output folder to $SPARKD_USER, and changes to that user. Does nothing if none is named.
void switch_user();
// Replaces this process with a shell that runs the release's prelude, and then its command.
[[noreturn]] void exec_engine(const Strings& release);

// Serves `sparkd exec` in place of a start: replaces this process with the escaped words, or with a shell.
[[noreturn]] void exec_beside_rank(Strings words);
// Serves `entry stacks` in place of a start.
void print_stacks(int root);
// These two serve `entry mpi-wait` and `entry mpi-start`.
int run_mpi_daemon(const std::string& own_address);
void start_mpi_daemon(const Strings& words);

}  // namespace entry
