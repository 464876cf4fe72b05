#include "agent/assets/peer_server.h"

#include <fcntl.h>

#include "agent/assets/layer_spool.h"
#include "agent/assets/peer_protocol.h"
#include "agent/assets/progress.h"
#include "core/text/text.h"
#include "platform/clock.h"
#include "platform/files.h"

namespace sparkd::agent {

using namespace std::chrono_literals;

Result<uint16_t> PeerServer::grant(const v1::Call::Grant& grant, bool on_loopback) {
  const std::scoped_lock lock(mutex_);
  if (port_ == 0) {
    const char* host = on_loopback ? "127.0.0.1" : "0.0.0.0";
    Result<platform::Listener> usual = platform::listen_tcp({host, kPeerPort});
    const auto listener =
        std::make_shared<platform::Listener>(TRY(usual ? std::move(usual) : platform::listen_tcp({host, 0})));
    port_ = listener->port;
    acceptors_.start([this, listener](const std::stop_token& stop) {
      accept_all(*listener, stop);
      listener->socket = platform::Fd();
    });
  }
  const auto content = std::make_shared<const v1::AssetRequest>(grant.content());
  for (const v1::Pass& pass : grant.passes())
    grants_[pass.ticket()] = {pass, content, platform::monotonic_time() + kGrantLife};
  return port_;
}

bool PeerServer::still_needed() {
  const std::scoped_lock lock(mutex_);
  std::erase_if(grants_, [](const auto& it) { return it.second.expires < platform::monotonic_time(); });
  if (grants_.empty() && connections_ == 0) port_ = 0;
  return port_ != 0;
}

void PeerServer::accept_all(const platform::Listener& listener, const std::stop_token& stop) {
  constexpr int kMaxConnections = 128;
  lower_thread_priority();
  platform::Workers streams;
  while (platform::wait_readable(listener.socket.get(), stop, 5s) != platform::Wake::kStopped && still_needed()) {
    const auto caller = std::make_shared<std::pair<platform::Fd, std::string>>(platform::accept_tcp(listener));
    if (!caller->first) platform::pause(stop, platform::kPauseAfterFailedAccept);
    if (!caller->first || connections_ >= kMaxConnections) continue;
    ++connections_;
    streams.start([this, caller](const std::stop_token& token) {
      platform::BlockingSocket wire(std::move(caller->first), token);
      if (const Result<> done = serve_connection(wire, caller->second, token);
          !done && done.error().kind != Error::Kind::kUnavailable)
        (void)wire.write(fmt::format("!{:.900}\n", core::replace_all(done.error().cause, "\n", " ")));
      --connections_;
    });
  }
}

Result<PeerServer::Granted> PeerServer::authorize(const std::string& greeting, const std::string& address) {
  if (!greeting.starts_with(kPeerGreeting)) return fail("this is a sparkd agent's port for its peers");
  const std::scoped_lock lock(mutex_);
  const auto found = grants_.find(greeting.substr(kPeerGreeting.size()));
  if (found == grants_.end() || found->second.expires < platform::monotonic_time())
    return fail("the ticket is not valid");
  const v1::Pass& pass = found->second.pass;
  if (pass.key().empty() && !core::has(pass.from(), address)) return fail("the ticket is not for " + address);
  return found->second;
}

Result<> PeerServer::serve_connection(platform::BlockingSocket& wire, const std::string& address,
                                      const std::stop_token& stop) {
  wire.set_timeout(5s);
  const Granted granted = TRY(authorize(TRY(wire.read_line()), address));
  if (!granted.pass.forward().empty()) return relay(wire, granted.pass, stop);
  TRY(wire.write("ok\n"));
  if (!granted.pass.key().empty()) TRY(wire.secure(granted.pass.key(), true));
  wire.set_timeout(600s);
  const v1::AssetRequest& content = *granted.content;
  if (!content.kernel_caches().empty()) return serve_kernels(wire, content, stop);
  for (platform::Fd file;;) {
    const Result<std::string> line = wire.read_line();
    // Only the next request proves that the socket has released the last file's pages.
    if (file) ::posix_fadvise(file.get(), 0, 0, POSIX_FADV_DONTNEED);
    const core::Strings words = core::words_of(TRY(line));
    const int64_t number = words.empty() ? -1 : core::to_integer(words.back()).value_or(-1);
    if (number < 0) return fail("the request is garbled");
    if (words[0] == "image" && content.has_image()) return send_image(wire, content.image(), number, words, stop);
    const auto& files = content.wanted().files();
    const auto wanted = words.size() == 3 ? std::ranges::find(files, words[1], &v1::File::hash) : files.end();
    if (wanted == files.end()) return fail("that was not granted");
    file = callbacks_.open_file(content, *wanted);
    if (!file) return fail(wanted->path() + " is no longer there");
    TRY(send_file(wire, file.get(), number, wanted->size(), stop));
  }
}

Result<> PeerServer::serve_kernels(platform::BlockingSocket& wire, const v1::AssetRequest& content,
                                   const std::stop_token& stop) const {
  std::string cache;
  for (v1::Manifest listed;;) {
    const core::Strings words = core::words_of(TRY(wire.read_line()));
    const int64_t number = words.size() == 2 ? core::to_integer(words[1]).value_or(-1) : -1;
    if (number < 0) return fail("the request is garbled");
    if (words[0] == "kernels" && number < content.kernel_caches_size()) {
      cache = content.kernel_caches(static_cast<int>(number));
      listed = callbacks_.list_kernels(cache, content.image().identity());
      const std::string text = listed.SerializeAsString();
      TRY(wire.write(text.empty() ? "0\n" : fmt::format("{}\n{}0\n", text.size(), text)));
      callbacks_.throttle(text.size(), stop);
    } else if (words[0] == "kernel" && number < listed.files_size()) {
      const v1::File& wanted = listed.files(static_cast<int>(number));
      const platform::Fd file = callbacks_.open_kernel(cache, wanted);
      TRY(send_file(wire, file.get(), 0, file ? wanted.size() : 0, stop));
    } else {
      return fail("that was not granted");
    }
  }
}

Result<> PeerServer::relay(platform::BlockingSocket& wire, const v1::Pass& pass, const std::stop_token& stop) const {
  platform::BlockingSocket onward(TRY(platform::connect_tcp(TRY(platform::parse_endpoint(pass.forward())), 3s)), stop);
  TRY(onward.write(fmt::format("{}{}\n", kPeerGreeting, pass.ticket())));
  wire.set_timeout(600s);
  wire.join(onward, [&](size_t size) { callbacks_.throttle(size, stop); });
  return {};
}

Result<> PeerServer::send_file(platform::BlockingSocket& wire, int file, uint64_t offset, uint64_t size,
                               const std::stop_token& stop) const {
  // Pages that are still in the socket cannot be dropped from the cache, so dropping lags behind sending.
  constexpr auto kBehind = static_cast<off_t>(8 * platform::kMiB);
  ::posix_fadvise(file, 0, 0, POSIX_FADV_SEQUENTIAL);
  for (int count = 1; offset < size; ++count) {
    const size_t piece = std::min<uint64_t>(platform::kMiB, size - offset);
    TRY(wire.write(fmt::format("{}\n", piece)));
    TRY(wire.write_file(file, offset, piece));
    callbacks_.throttle(piece, stop);
    offset += piece;
    const off_t end = static_cast<off_t>(offset) - kBehind;
    const off_t begin = std::max<off_t>(0, end - (4 * kBehind));
    if (count % 4 == 0 && end > 0) ::posix_fadvise(file, begin, end - begin, POSIX_FADV_DONTNEED);
  }
  return wire.write("0\n");
}

Result<> PeerServer::send_image(platform::BlockingSocket& wire, const v1::ImagePin& image, size_t left_out,
                                const core::Strings& keys, const std::stop_token& stop) const {
  Result<> sent;
  const Sink send = [&](std::string_view data) {
    if (data.empty()) return true;
    sent = wire.write(fmt::format("{}\n{}", data.size(), data));
    callbacks_.throttle(data.size(), stop);
    return sent.has_value();
  };
  bool arrived = false;
  platform::TarStream rest(
      [&](const platform::TarStream::Entry& entry, std::string_view piece, bool is_first, bool /*is_last*/) {
        if (is_first) arrived = core::has(keys, layer_key(entry));
        return arrived || send(piece);
      });
  const Result<> saved =
      callbacks_.save_image(image, left_out, std::bind_front(&platform::TarStream::feed, &rest), stop);
  TRY(sent);
  if (!saved) return fail(saved.error().cause);
  return wire.write("0\n");
}

}  // namespace sparkd::agent
