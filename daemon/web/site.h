#pragma once

#include <semaphore>

#include "daemon/control/controller.h"
#include "daemon/web/console_sessions.h"

namespace sparkd::daemon {

// Answers the requests for the console, its data and /metrics. Any thread but the loop's.
class Site {
 public:
  static constexpr int kMaxCommands = 32;

  Site(Controller& controller, ConsoleSessions& sessions, std::string token)
      : controller_(controller), sessions_(sessions), token_(std::move(token)) {}

  platform::WebResponse answer(const platform::WebRequest& request);

 private:
  platform::WebResponse route(const platform::WebRequest& request);
  platform::WebResponse read(const platform::WebRequest& request, const std::optional<v1::ConsoleSession>& session);
  platform::WebResponse sign_in(const platform::WebRequest& request);
  platform::WebResponse run(const platform::WebRequest& request, const v1::ConsoleSession& session);
  bool is_own_page(const platform::WebRequest& request);

  Controller& controller_;
  ConsoleSessions& sessions_;
  const std::string token_;
  std::counting_semaphore<kMaxCommands> free_commands_{kMaxCommands};
};

}  // namespace sparkd::daemon
