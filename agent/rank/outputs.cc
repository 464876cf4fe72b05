#include "agent/rank/outputs.h"

#include "platform/archive.h"

namespace sparkd::agent {

Result<> send_outputs(const Site& site, const Uplink::Reply& reply) {
  const Path folder = site.box().output_folder();
  if (site.box().attempt() != site.attempt || platform::list_folder(folder).empty()) return {};
  const Result<std::string> archive = platform::read_tree(folder).and_then(platform::pack);
  if (!archive)
    return fail(archive.error().cause,
                "copy them from there before you remove the job; for large results, mount a folder with -v", folder);
  for (size_t at = 0; at < archive->size(); at += platform::kMiB) {
    v1::CallReply message;
    message.mutable_output()->set_data(archive->substr(at, platform::kMiB));
    if (!reply(message)) break;
  }
  return {};
}

}  // namespace sparkd::agent
