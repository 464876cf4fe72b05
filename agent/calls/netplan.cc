#include "agent/calls/netplan.h"

#include <re2/re2.h>

#include "core/fabric/setup.h"

namespace sparkd::agent {

void add_netplan_files(const Path& root, const v1::Inventory& inventory, v1::Checkup& checkup) {
  const Path folder = Path(core::kNetplanFile).parent_path();
  for (const std::string& name : platform::list_folder(root / folder.relative_path())) {
    if (!name.ends_with(".yaml")) continue;
    const std::string text = platform::read_file(root / folder.relative_path() / name, platform::kMiB).value_or("");
    v1::Checkup::NetplanFile& file = *checkup.add_netplan_files();
    file.set_path(folder / name);
    if (file.path() == core::kNetplanFile) file.set_text(text);
    for (const v1::Interface& interface : inventory.interfaces()) {
      const RE2 mention(R"((?m)^[^#\n]*?[\s"'\[,{])" + RE2::QuoteMeta(interface.name()) + R"(([\s"'\],:}]|$))",
                        RE2::Latin1);
      if (core::is_fabric(interface) && RE2::PartialMatch(text, mention)) file.add_interfaces(interface.name());
    }
  }
}

Result<> write_netplan_file(const Path& root, const std::string& text, const v1::Inventory& inventory) {
  const Path file = root / Path(core::kNetplanFile).relative_path();
  if (!platform::is_folder(file.parent_path()))
    return fail("the node has no /etc/netplan", "install netplan.io, or set the addresses up as this system does");
  if (platform::exists(file))
    TRY(platform::write_file_durably(file.native() + ".before", TRY(platform::read_file(file))));
  const Path sysctl = root / Path(core::kSysctlFile).relative_path();
  TRY(platform::make_folder(sysctl.parent_path(), 0755));
  TRY(platform::write_file_durably(sysctl, core::sysctl_text(text, inventory), 0644));
  return platform::write_file_durably(file, text);
}

}  // namespace sparkd::agent
