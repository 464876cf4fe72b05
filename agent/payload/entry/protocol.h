#pragma once

// The protocol between the agent and `entry`, the first process of every rank. Constants only; any thread.
//
// The two talk through the control directory, which the agent fills and $SPARKD_DIR names. One start goes like this:
//   1. `entry` reports kStarted, and waits until the agent has closed the rank's ports and removed kHoldFile.
//   2. `entry` exports kEnvFile, runs the steps of kStepsFile and then kInspectFile, and reports kPrepared.
//   3. The agent may send kPark. `entry` reports kParking, and runs that message as it would a release, in a child.
//   4. The agent sends the release. `entry` reports kReleased, exports the release's variables, and becomes the engine.
//   5. Once the engine answers, the agent sends kRunPostSteps, and a process that `entry` has left behind runs them.
//
// A rank outlives the agent that started it. So kEnvFile, the messages and the progress lines may gain kinds of field
// or line, which readers skip if they do not know them, but those below must keep their form.
namespace entry {

// Variables that the executor sets.
inline constexpr const char* kDirVariable = "SPARKD_DIR";
inline constexpr const char* kModsVariable = "SPARKD_MODS";  // The writable folder that mods are copied to.
inline constexpr const char* kUserVariable = "SPARKD_USER";  // USER[:GROUP] of the engine. Steps do not change user.

// Files of the control directory. A list is a run of fields, each of which ends in a zero byte.
inline constexpr const char* kProgramFile = "entry";
inline constexpr const char* kEnvFile = "env";              // A list of the rank's variables, without its secrets.
inline constexpr const char* kStepEnvFile = "step-env";     // A list of the variables that only steps get.
inline constexpr const char* kStepsFile = "steps";          // A list of steps: number, kind, label, timeout, text.
inline constexpr const char* kHoldFile = "hold";            // No step runs while this exists.
inline constexpr const char* kStepFilesFolder = "mods";     // Holds each step's files, under the step's number.
inline constexpr const char* kForgivingFile = "forgiving";  // If this exists, a failed step ends only the steps.
inline constexpr const char* kOutputFolder = "output";      // Only a job has this. It becomes $SPARKD_OUTPUT.
inline constexpr const char* kMessagePipe = "release";      // A named pipe, so that secrets reach no disk.
inline constexpr const char* kProgressFile = "progress";    // `entry` appends a line for each event.
inline constexpr const char* kInspectFile = "inspect";      // A list of scripts, whose failure does not matter.

// The scripts of kInspectFile and the command of kPark get the progress file as this descriptor.
inline constexpr int kProgressDescriptor = 3;

// Kinds of step.
inline constexpr const char* kModStep = "mod";        // Copies the files to $SPARKD_MODS/TEXT, and runs run.sh there.
inline constexpr const char* kFilesStep = "files";    // Copies the files to $SPARKD_MODS/TEXT.
inline constexpr const char* kCopyStep = "copy";      // Copies the files to TEXT.
inline constexpr const char* kScriptStep = "script";  // Runs TEXT in the shell. The timeout is in seconds; 0 is none.

// A message is a list: an empty field, kBegin, the content, kEnd. The first two fields make the reader drop the start
// of a message whose sender has died. The content is the release, kPark and a release, or the one field kRunPostSteps.
inline constexpr const char* kBegin = "begin";
inline constexpr const char* kEnd = "end";
inline constexpr const char* kPark = "park";
inline constexpr const char* kRunPostSteps = "after";

// In the release and in the lists of variables, a field's first byte is a tag that says what follows.
inline constexpr char kLiteralTag = '=';        // NAME=VALUE
inline constexpr char kExpandedTag = '$';       // NAME=VALUE, where the value may name earlier variables.
inline constexpr char kCommandTag = ':';        // The engine's command, as shell text.
inline constexpr char kCachedCommandTag = '?';  // The command to run instead if $SPARKD_MODEL_COMMIT is set.
inline constexpr char kPreludeTag = '<';        // Shell text that must succeed first, and whose exports count.
inline constexpr char kPostStepTag = '>';       // TIMEOUT LABEL:TEXT

// Progress events. A line is the event, and for some a blank and a number.
inline constexpr const char* kStarted = "started";
inline constexpr const char* kStepBegan = "step";            // With the step's number.
inline constexpr const char* kStepLeftProcess = "resident";  // With the step's number.
inline constexpr const char* kStepForgiven = "forgiven";     // With the failed step's exit status.
inline constexpr const char* kEngineFound = "engine";        // With its version, from a script of kInspectFile.
inline constexpr const char* kNeedUnmet = "unmet";           // With the need, from a script of kInspectFile.
inline constexpr const char* kPrepared = "prepared";
inline constexpr const char* kParking = "parking";
inline constexpr const char* kParked = "parked";  // With the KiB that the parked process holds, from its parent.
inline constexpr const char* kUnparked = "unparked";
inline constexpr const char* kReleased = "released";
inline constexpr const char* kPostStepBegan = "after";         // With the post step's index.
inline constexpr const char* kPostStepsEnded = "after-ended";  // With the last one's exit status.

// `entry exec [WORD...]` runs the words, or a shell, beside the rank and with its variables. The release's variables
// come as tagged fields in the environment, since any user can read arguments. Words and fields write a backslash and
// each byte beyond ASCII as \xHH, since Docker's JSON carries only UTF-8.
inline constexpr const char* kExecVerb = "exec";
inline constexpr const char* kExecFieldPrefix = "sparkd_late_";      // Followed by 0, 1 and so on.
inline constexpr const char* kTerminalSizeVariable = "sparkd_size";  // ROWS COLUMNS

// `entry mpi-wait ADDRESS` listens there until `entry mpi-start ADDRESS WORD...` has sent it the words, and has a
// shell run them. core/engine/trtllm.cc writes these commands and variables.
inline constexpr const char* kMpiWaitVerb = "mpi-wait";
inline constexpr const char* kMpiStartVerb = "mpi-start";
inline constexpr const char* kMpiPortVariable = "SPARKD_MPI_PORT";
inline constexpr const char* kMpiTokenVariable = "SPARKD_MPI_TOKEN";

// `entry stacks PID` prints the Python stacks of that process and its descendants, children before their parents. It
// needs no control directory. A line is one of these words, and but for a thread's a blank and a description.
inline constexpr const char* kStacksVerb = "stacks";
inline constexpr const char* kProcessLine = "process";
inline constexpr const char* kThreadLine = "thread";  // The main thread comes first.
inline constexpr const char* kFrameLine = "frame";    // The innermost frame comes first.

}  // namespace entry
