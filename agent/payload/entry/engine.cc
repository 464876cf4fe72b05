#include "agent/payload/entry/control.h"
#include "agent/payload/entry/environment.h"
#include "agent/payload/entry/process.h"
#include "agent/payload/entry/stages.h"

namespace entry {
namespace {

// One shell runs all lines, since each builds on the last. A line may change the endpoint, so this repeats
// guard_hub_token(). The names start with sparkd_, which recipes may not use.
constexpr const char* kPreludeScript = R"(sparkd_entry=$1 sparkd_verb=$2 sparkd_command=$3
shift 3
for sparkd_line do
  eval "$sparkd_line" || exit
  "$sparkd_entry" "$sparkd_verb" || { unset HF_TOKEN HUGGING_FACE_HUB_TOKEN; export HF_TOKEN_PATH=/dev/null; }
done
exec "$0" -c "$sparkd_command")";

}  // namespace

void exec_engine(const Strings& release) {
  const Strings cached = tagged(release, kCachedCommandTag);
  const bool has_model = !cached.empty() && !variable("SPARKD_MODEL_COMMIT").empty();
  const std::string command = has_model ? cached.front() : tagged(release, kCommandTag).at(0);
  Strings arguments = tagged(release, kPreludeTag);
  if (arguments.empty()) exec_script(command);
  std::error_code read_only;  // Only some preludes write there, and those report the error.
  std::filesystem::create_directories(variable(kModsVariable), read_only);
  arguments.insert(arguments.begin(), {control_path(kProgramFile), kCheckHubVerb, command});
  exec_script(kPreludeScript, arguments);
}

}  // namespace entry
