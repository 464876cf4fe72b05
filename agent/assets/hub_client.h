#pragma once

#include <atomic>
#include <stop_token>

#include "agent/assets/range_download.h"
#include "platform/files.h"
#include "platform/http_client.h"

namespace sparkd::agent {

// Tells whether HF_HUB_OFFLINE is set for the agent.
bool hub_is_offline();

// Lists and downloads one repository of the Hugging Face Hub. Any thread may call it. An error is kUnavailable unless
// the Hub itself has refused, and kBadInput if the Hub has no such thing.
class HubClient {
 public:
  // Whatever `access` leaves empty comes from the agent's environment; the token may also come from a file in `cache`.
  HubClient(const v1::HubAccess& access, const Path& cache, std::string repository);

  Result<v1::Manifest> list(const std::string& revision, const std::stop_token& stop);
  Result<v1::HubReply> read(const v1::HubRead& wanted, const std::stop_token& stop);
  // Downloads the file from the writer's present offset, and a large one over the pool's connections.
  Result<> download(const std::string& commit, const v1::File& file, RangePool& pool, VerifyingWriter& writer,
                    const std::stop_token& stop);
  // Returns the seconds to wait after a rate limit or a server error, or else 0.
  uint32_t retry_s() const { return retry_s_; }

 private:
  Result<platform::HttpReply> get(platform::HttpRequest request, const std::stop_token& stop,
                                  std::string* final_url = nullptr);
  Result<> read_range(const std::string& url, RangePool::Slot& slot, uint64_t offset, const std::stop_token& stop);
  Failure error_for(const platform::HttpReply& reply, bool own);

  std::string endpoint_;
  std::string token_;
  const std::string repository_;
  std::atomic<uint32_t> retry_s_ = 0;
};

}  // namespace sparkd::agent
