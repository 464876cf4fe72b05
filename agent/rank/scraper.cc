#include "agent/rank/scraper.h"

#include "agent/rank/probe.h"
#include "core/metrics/exposition.h"
#include "platform/clock.h"

namespace sparkd::agent {
namespace {

using namespace std::chrono_literals;

Result<std::string> scrape(const v1::Probe& probe, const std::stop_token& stop) {
  std::string text;
  platform::HttpRequest request = engine_request(probe, probe.metrics_path());
  request.timeout = 5s;
  request.on_data = [&](std::string_view data) { return (text += data).size() <= core::kMaxExpositionBytes; };
  const platform::HttpReply reply = TRY(platform::http(request, stop));
  if (!reply.ok()) return bad_input(fmt::format("{} answers {}", probe.metrics_path(), reply.status));
  if (text.size() > core::kMaxExpositionBytes)
    return bad_input(fmt::format("its reply has over {} MiB", core::kMaxExpositionBytes / platform::kMiB));
  return text;
}

}  // namespace

void scrape_engine(const std::string& attempt, const v1::Probe& probe,
                   const std::function<void(v1::EngineSample)>& send, const std::stop_token& stop) {
  std::chrono::seconds pause{};
  do {
    v1::EngineSample sample;
    sample.set_attempt(attempt);
    Result<std::string> text = scrape(probe, stop);
    sample.set_monotonic_ms(platform::monotonic_time().count());
    // An engine that refuses is asked less often, since it may log each time.
    pause = !text && text.error().kind == Error::Kind::kBadInput ? 10s : 2s;
    if (text) {
      sample.set_text(*std::move(text));
    } else {
      sample.set_error(text.error().cause);
    }
    if (!stop.stop_requested()) send(std::move(sample));
  } while (platform::pause(stop, pause));
}

}  // namespace sparkd::agent
