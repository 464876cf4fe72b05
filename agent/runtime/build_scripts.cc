#include "agent/runtime/build_scripts.h"

namespace sparkd::agent {

Result<> write_build_scripts(const Path& control_dir) {
  constexpr std::string_view kBuildImage =
#include "build-image.sh.inc"
      ;
  constexpr std::string_view kDocker =
#include "docker.sh.inc"
      ;
  TRY(platform::make_folder(control_dir / "build", 0755));
  TRY(platform::write_file(control_dir / "build/build-image", kBuildImage, 0755));
  return platform::write_file(control_dir / "build/docker", kDocker, 0755);
}

}  // namespace sparkd::agent
