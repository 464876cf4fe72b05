#include "agent/assets/layer_spool.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "platform/crypto.h"

namespace sparkd::agent {
namespace {

constexpr const char* kArriving = "arriving";

platform::Fd lock_folder(const Path& folder) {
  platform::Fd held(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  return held && ::flock(held.get(), LOCK_EX | LOCK_NB) == 0 ? std::move(held) : platform::Fd();
}

}  // namespace

std::string layer_key(const platform::TarStream::Entry& entry) {
  return platform::sha256_hex(fmt::format("{} {}", entry.name, entry.size)).substr(0, 12);
}

LayerSpool::LayerSpool(Path folder, uint64_t bytes)
    : folder_(std::move(folder)), entries_(std::bind_front(&LayerSpool::keep, this)) {
  if (platform::make_folder(folder_)) lock_ = lock_folder(folder_);
  if (!lock_) return;
  (void)platform::remove_tree(folder_ / kArriving);
  keys_ = platform::list_folder(folder_);
  count_ = keys_.size();
  // Docker may share the disk, and needs room for the archive and for the layers, which may be compressed in that.
  std::error_code unknown;
  recording_ = std::filesystem::space(folder_, unknown).available / 5 > bytes;
}

LayerSpool::~LayerSpool() {
  if (lock_) (void)platform::remove_tree(count_ == 0 ? folder_ : folder_ / kArriving);
}

Result<size_t> LayerSpool::replay(std::span<char> buffer) {
  for (; replayed_ < keys_.size(); ++replayed_, reading_ = {}) {
    const Path file = folder_ / keys_[replayed_];
    if (!reading_) reading_ = platform::Fd(::open(file.c_str(), O_RDONLY | O_CLOEXEC));
    const ssize_t size = ::read(reading_.get(), buffer.data(), buffer.size());
    if (size < 0) return platform::system_failure("read the layer", file.native());
    if (size > 0) return size;
  }
  return 0;
}

void LayerSpool::record(std::string_view data) {
  recording_ = recording_ && entries_.feed(data);
}

// Nothing is synced, since Docker checks each layer's hash.
bool LayerSpool::keep(const platform::TarStream::Entry& entry, std::string_view piece, bool is_first, bool is_last) {
  constexpr uint64_t kSmallestBytes = 65'536;
  constexpr size_t kMaxLayers = 128;  // Their keys must fit a line of the peers' protocol.
  if (entry.size < kSmallestBytes || count_ >= kMaxLayers) return true;
  const Path arriving = folder_ / kArriving;
  if (is_first) writing_ = platform::Fd(::open(arriving.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
  if (!platform::write_all(writing_.get(), piece)) {
    (void)platform::remove_tree(arriving);
    writing_ = {};
    return false;
  }
  if (is_last && ::rename(arriving.c_str(), (folder_ / layer_key(entry)).c_str()) == 0) ++count_;
  return true;
}

void LayerSpool::discard() {
  count_ = 0;
}

void remove_idle_spools(const Path& folder, std::chrono::hours age) {
  for (const std::string& name : platform::list_folder(folder)) {
    std::error_code gone;
    if (std::filesystem::last_write_time(folder / name, gone) > std::chrono::file_clock::now() - age) continue;
    if (const platform::Fd held = lock_folder(folder / name)) (void)platform::remove_tree(folder / name);
  }
}

}  // namespace sparkd::agent
