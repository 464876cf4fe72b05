#pragma once

#include <functional>

#include "core/text/text.h"
#include "platform/process.h"

// Daemons that the client starts, and that outlive it.
namespace sparkd::cli {

struct Background {
  std::string role;
  Path folder;
  Path log;
  core::Strings options;
  core::Strings environment;
  std::optional<platform::Account> account;
};

Result<> start_in_background(const Background& daemon, const std::function<bool()>& ready);
// Whichever holds the state folder, if any does.
Result<> end_daemon(const Path& folder);

}  // namespace sparkd::cli
