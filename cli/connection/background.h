#pragma once

#include <functional>

#include "core/text/text.h"
#include "platform/process.h"

// Starts and ends daemons that outlive the client. The functions block; main thread only.
namespace sparkd::cli {

struct BackgroundDaemon {
  std::string role;
  Path folder;
  Path log;
  core::Strings options;
  core::Strings environment;
  std::optional<platform::Account> account;
};

Result<> start_in_background(const BackgroundDaemon& daemon, const std::function<bool()>& ready);
// Ends the daemon that holds the state folder, if there is one.
Result<> end_daemon(const Path& folder);

}  // namespace sparkd::cli
