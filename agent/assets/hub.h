#pragma once

#include <atomic>
#include <stop_token>

#include "agent/assets/intake.h"
#include "platform/files.h"
#include "platform/http_client.h"

namespace sparkd::agent {

// Whether the agent's own HF_HUB_OFFLINE forbids it.
bool hub_is_off();

// One repository on the Hugging Face Hub. For any thread. An error is of kind kUnavailable unless the Hub itself has
// refused, and of kind kBadInput where it has no such thing.
class Hub {
 public:
  // What `access` leaves open comes from the agent's variables, and the token also from the file in `cache`.
  Hub(const v1::HubAccess& access, const Path& cache, std::string repository);

  Result<v1::Manifest> list(const std::string& revision, const std::stop_token& stop);
  // From where the intake is.
  Result<> download(const std::string& commit, const v1::File& file, Intake& intake, const std::stop_token& stop);
  // After an error: how long the Hub has asked us to wait, or a moment if it is in trouble. Else 0.
  uint32_t retry_s() const { return retry_s_; }

 private:
  Result<platform::HttpReply> get(platform::HttpRequest request, const std::stop_token& stop);
  Failure refusal(const platform::HttpReply& reply, bool own);

  std::string endpoint_;
  std::string token_;
  const std::string repository_;
  std::atomic<uint32_t> retry_s_ = 0;
};

}  // namespace sparkd::agent
