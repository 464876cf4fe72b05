#include "platform/version.h"

namespace sparkd::platform {

std::string version() {
  return SPARKD_VERSION;
}

}  // namespace sparkd::platform
