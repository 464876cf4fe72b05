#pragma once

#include <map>
#include <memory>
#include <vector>

#include "platform/result.h"
#include "platform/workers.h"
#include "sparkd/v1/model.pb.h"

namespace sparkd::daemon {

// Makes one blocking try, from any thread but the loop's. An error of kind kUnavailable is worth another. No error
// holds more of the URL than its origin.
Result<> send_webhook(const v1::Webhook& hook, const v1::Event& event, const std::stop_token& stop);

// Sends failures and recoveries to the webhooks, in order and with one thread for each webhook. The controller's loop
// owns it. Events that are still queued when the controller ends are lost.
class WebhookNotifier {
 public:
  static constexpr size_t kMaxWebhooks = 20;

  void add(const v1::Webhook& hook);
  void remove(const std::string& name);
  void notify(const v1::Event& event);
  // Returns the webhooks with their delivery counts, and with each URL cut after the host.
  std::vector<v1::Webhook> list() const;

 private:
  struct Queue;

  std::map<std::string, std::shared_ptr<Queue>> queues_;
  platform::Workers workers_;
};

}  // namespace sparkd::daemon
