#include "agent/assets/fetch_context.h"

#include <random>

#include "platform/fd.h"

namespace sparkd::agent {

v1::AssetRequest FetchContext::request() const {
  v1::AssetRequest made;
  made.set_fetch_id(fetch_request.id());
  *made.mutable_asset() = asset;
  return made;
}

Result<> FetchContext::wait(const std::string& why, std::chrono::milliseconds least) const {
  constexpr unsigned kSpreadMs = 200;
  if (!why.empty()) meter.begin(why);
  if (platform::pause(stop, least + std::chrono::milliseconds(std::random_device()() % kSpreadMs))) return {};
  return unavailable("it was cancelled");
}

}  // namespace sparkd::agent
