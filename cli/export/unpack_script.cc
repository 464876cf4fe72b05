#include "cli/export/unpack_script.h"

#include <re2/re2.h>

#include "core/shell/scan.h"
#include "core/text/text.h"
#include "platform/crypto.h"

namespace sparkd::cli {
namespace {

std::string word(const std::string& text) {
  static const RE2 placeholder(R"(\{([A-Za-z_][\w-]*\}))");
  std::string quoted = core::shell_quote(text);
  RE2::GlobalReplace(&quoted, placeholder, R"({''\1)");
  return quoted;
}

}  // namespace

std::string unpack_script(const platform::Tree& tree, const std::string& folder) {
  using enum platform::TreeEntry::Type;
  std::string script = fmt::format("set -e\nmkdir -p {0}\ncd {0}\n", folder);
  for (const auto& [name, entry] : tree) {
    const std::string path = word("./" + name);
    if (entry.type == kFolder) {
      script += fmt::format("mkdir -p {}\n", path);
    } else if (entry.type == kSymlink) {
      script += fmt::format("ln -sfn -- {} {}\n", word(entry.content), path);
    } else if (core::printable(entry.content) == entry.content) {
      script += fmt::format("printf %s {} >{}\n", word(entry.content), path);
    } else {
      script += fmt::format("echo {} | base64 -d >{}\n", platform::base64(entry.content), path);
    }
    if (entry.type == kExecutable) script += fmt::format("chmod +x {}\n", path);
  }
  return script;
}

}  // namespace sparkd::cli
