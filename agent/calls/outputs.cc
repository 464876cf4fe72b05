#include "agent/calls/outputs.h"

#include "platform/archive.h"

namespace sparkd::agent {

Result<> send_outputs(const RankInstance& instance, const ControllerClient::Reply& reply) {
  const Path folder = instance.control_dir().output_folder();
  if (instance.control_dir().attempt() != instance.attempt || platform::list_folder(folder).empty()) return {};
  v1::CallReply message;
  std::string& data = *message.mutable_output()->mutable_data();
  bool wanted = true;
  const auto add = [&](std::string_view piece) {
    if (data.size() >= platform::kMiB) {
      wanted = wanted && reply(message);
      data.clear();
    }
    data += piece;
  };
  const Result<> packed =
      platform::read_tree(folder).and_then([&](const platform::Tree& tree) { return platform::pack_into(tree, add); });
  if (!packed)
    return fail(packed.error().cause,
                "copy them from there before you remove the job; for large results, mount a folder with -v", folder);
  if (wanted) reply(message);
  return {};
}

}  // namespace sparkd::agent
