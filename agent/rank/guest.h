#pragma once

#include <functional>
#include <optional>
#include <stop_token>

#include "core/text/text.h"
#include "platform/fd.h"
#include "sparkd/v1/model.pb.h"

namespace sparkd::agent {

struct GuestRequest {
  core::Strings arguments;    // For the box's script.
  core::Strings environment;  // As NAME=VALUE. It may hold secrets.
  std::optional<v1::TerminalSize> terminal;
};

// A user's command in a sandbox. Destroying it hangs the command up.
class Guest {
 public:
  // False ends the relay.
  using Sink = std::function<bool(std::string_view data, bool standard_error)>;

  virtual ~Guest() = default;

  // These two run at the same time, on two threads.
  virtual void take(const v1::ExecInput& input, const std::stop_token& stop) = 0;
  // Until the command has ended, and then its status.
  virtual Result<int> relay(const Sink& sink, const std::stop_token& stop) = 0;
};

}  // namespace sparkd::agent
