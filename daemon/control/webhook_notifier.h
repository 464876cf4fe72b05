#pragma once

#include <map>
#include <memory>
#include <vector>

#include "platform/result.h"
#include "platform/workers.h"
#include "sparkd/v1/model.pb.h"

namespace sparkd::daemon {

// One try. An error of kind kUnavailable may pass. Its words never hold the URL.
Result<> deliver(const v1::Webhook& hook, const v1::Event& event, const std::stop_token& stop);

// Sends failures and recoveries to the webhooks, each in order and on its own thread. It belongs to the controller's
// loop. What is still waiting when the controller ends is lost.
class Notifier {
 public:
  static constexpr size_t kMostWebhooks = 20;

  void add(const v1::Webhook& hook);
  void remove(const std::string& name);
  void tell(const v1::Event& event);
  // With their URLs cut after the host.
  std::vector<v1::Webhook> list() const;

 private:
  struct Line;

  std::map<std::string, std::shared_ptr<Line>> lines_;
  platform::Workers workers_;
};

}  // namespace sparkd::daemon
