#pragma once

#include <functional>
#include <optional>
#include <stop_token>

#include "core/text/text.h"
#include "platform/fd.h"
#include "sparkd/v1/model.pb.h"

namespace sparkd::agent {

struct ExecRequest {
  core::Strings arguments;    // These go to the entry program.
  core::Strings environment;  // Each is NAME=VALUE, and may hold a secret.
  std::optional<v1::TerminalSize> terminal;
};

// A user's command in a sandbox. Destroying the session hangs the command up. One thread writes its input while another
// streams its output.
class ExecSession {
 public:
  // Returning false ends the stream.
  using Sink = std::function<bool(std::string_view data, bool standard_error)>;

  virtual ~ExecSession() = default;

  virtual void write_input(const v1::ExecInput& input, const std::stop_token& stop) = 0;
  // Blocks until the command has ended, and returns its status.
  virtual Result<int> stream_output(const Sink& sink, const std::stop_token& stop) = 0;
};

}  // namespace sparkd::agent
