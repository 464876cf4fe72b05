#include "agent/assets/kernel_fetcher.h"

#include <fcntl.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <thread>

#include "agent/assets/peer_client.h"
#include "core/assets/asset.h"
#include "core/assets/kernels.h"
#include "platform/clock.h"

namespace sparkd::agent {
namespace {

using namespace std::chrono_literals;

constexpr auto kKernelSearchLimit = 4s;
constexpr auto kKernelSilenceLimit = 5s;
constexpr auto kKernelCopyLimit = 120s;
// This folder lies inside each cache, and so on its file system.
constexpr const char* kKernelStage = ".sparkd-incoming";

// A stop token that also fires after some time.
class TimeLimit {
 public:
  TimeLimit(const std::stop_token& stop, std::chrono::seconds limit)
      : on_stop_(stop, [this] { source_.request_stop(); }), timer_([this, limit](const std::stop_token& ended) {
          if (platform::pause(ended, limit)) source_.request_stop();
        }) {}

  std::stop_token token() const { return source_.get_token(); }

 private:
  std::stop_source source_;
  std::stop_callback<std::function<void()>> on_stop_;
  std::jthread timer_;
};

// Copies what one cache lacks from one peer.
class KernelCopy {
 public:
  KernelCopy(const FetchContext& context, PeerClient& peer, std::string cache, platform::ConfinedDir tree)
      : context_(context), peer_(peer), cache_(std::move(cache)), tree_(std::move(tree)) {}
  KernelCopy(const KernelCopy&) = delete;
  KernelCopy& operator=(const KernelCopy&) = delete;
  ~KernelCopy() { (void)tree_.remove(kKernelStage); }

  // Returns whether any file has arrived. `number` is the cache's place in the request.
  Result<bool> run(int number, const std::string& node) {
    const v1::Manifest offered = TRY(list(number));
    std::vector<int> missing;
    uint64_t bytes = 0;
    for (int index = 0; index < offered.files_size(); ++index) {
      const std::string& path = offered.files(index).path();
      if (!core::is_kernel_file(cache_, path) || tree_.status(path)) continue;
      missing.push_back(index);
      bytes += offered.files(index).size();
    }
    if (missing.empty()) return false;
    const platform::Fd disk = TRY(tree_.open_to_write(Path(kKernelStage) / ".sparkd-begun"));
    TRY(check_room(disk, bytes));
    context_.meter.begin(fmt::format("copying the kernels in {} from {}", cache_, node), 0, bytes);
    core::Strings staged;
    for (const int index : missing) {
      if (TRY(stage(index, offered.files(index)))) staged.push_back(offered.files(index).path());
    }
    // An engine would trust the empty files that a power cut can leave.
    if (::syncfs(disk.get()) != 0) return platform::system_failure("write the kernels", tree_.root().native());
    for (const std::string& path : staged) TRY(install(path));
    return !staged.empty();
  }

 private:
  // Passes on the reply to one request, and returns its size.
  Result<uint64_t> receive(const std::string& request, uint64_t limit,
                           const std::function<Result<>(std::string_view)>& sink) {
    TRY(peer_.request(request, kKernelSilenceLimit));
    uint64_t done = 0;
    while (const size_t size = TRY(peer_.read(buffer_))) {
      done += size;
      if (done > limit) return fail("the peer sends more than it should");
      TRY(sink({buffer_.data(), size}));
      context_.counters.received += size;
      context_.throttle(size, context_.stop);
    }
    return done;
  }

  Result<v1::Manifest> list(int number) {
    std::string text;
    TRY(receive(fmt::format("kernels {}", number), 128 * platform::kMiB, [&](std::string_view data) {
      text += data;
      return Result<>();
    }));
    v1::Manifest offered;
    if (!offered.ParseFromString(text)) return fail("the peer's list is garbled");
    return offered;
  }

  Result<> check_room(const platform::Fd& file, uint64_t bytes) const {
    constexpr uint64_t kSpareBytes = 1024 * platform::kMiB;
    struct statvfs disk{};
    if (::fstatvfs(file.get(), &disk) != 0 || bytes + kSpareBytes <= disk.f_bavail * disk.f_frsize) return {};
    return fail(fmt::format("{} of them would leave the disk too full", core::size_text(static_cast<double>(bytes))),
                "", tree_.root());
  }

  // Returns false if the peer's file has changed since it was listed.
  Result<bool> stage(int index, const v1::File& file) {
    constexpr int64_t kSecond = 1'000'000'000;
    const Path path = Path(kKernelStage) / file.path();
    const platform::Fd out = TRY(tree_.open_to_write(path));
    const uint64_t size = TRY(receive(fmt::format("kernel {}", index), file.size(), [&](std::string_view data) {
      context_.meter.add(static_cast<int64_t>(data.size()));
      return at(tree_.root(), platform::write_all(out.get(), data));
    }));
    if (size < file.size()) return tree_.remove(path).map([] { return false; });
    // ninja builds again whatever has another time than it noted.
    const timespec written{file.written_ns() / kSecond, file.written_ns() % kSecond};
    const std::array times{timespec{0, UTIME_OMIT}, written};
    if (::fchmod(out.get(), file.mode() & ACCESSPERMS) != 0 || ::futimens(out.get(), times.data()) != 0)
      return platform::system_failure("set the file's mode and time", (tree_.root() / path).native());
    return true;
  }

  // Moves the file with the topmost of its folders that the cache lacks, so that an entry appears whole.
  Result<> install(const Path& path) const {
    Path top;
    for (const Path& name : path) {
      top /= name;
      if (tree_.status(top)) continue;
      if (!tree_.link_target(top).empty()) break;  // It leads out of the cache, or nowhere.
      const Result<> moved = tree_.rename_to_new(kKernelStage / top, top);
      if (moved || !tree_.status(top)) return moved;
    }
    return {};
  }

  const FetchContext& context_;
  PeerClient& peer_;
  const std::string cache_;
  const platform::ConfinedDir tree_;
  std::vector<char> buffer_ = std::vector<char>(platform::kMiB);
};

// Each peer may have compiled for other models and ranks, so all are asked. The first failure ends that, so that the
// start waits for one at most.
Result<> copy_kernels(const FetchContext& context, const v1::ImagePin& image, const KernelStore& store, bool& copied) {
  v1::AssetRequest request = context.request();
  *request.mutable_image() = image;
  *request.mutable_kernel_caches() = context.fetch_request.kernel_caches();
  const Result<v1::Sources> sources =
      context.locator.locate(request, TimeLimit(context.stop, kKernelSearchLimit).token());
  if (!sources) return fail("the search for a node that has them took too long");
  const TimeLimit limit(context.stop, kKernelCopyLimit);
  for (const v1::Offer& offer : sources->offers()) {
    PeerClient peer(offer, 0, limit.token());
    for (int number = 0; number < request.kernel_caches_size(); ++number) {
      const std::string& cache = request.kernel_caches(number);
      const std::optional<platform::ConfinedDir> tree = store.tree_of(cache);
      const Result<bool> done = tree ? KernelCopy(context, peer, cache, *tree).run(number, offer.node()) : false;
      if (!done) return limit.token().stop_requested() ? fail("it took too long") : Failure(done.error());
      copied = copied || *done;
    }
  }
  return {};
}

}  // namespace

void fetch_kernels(const FetchContext& context, const v1::ImagePin& image, KernelStore& store) {
  const auto& caches = context.fetch_request.kernel_caches();
  const std::unique_lock lock(store.filling, std::try_to_lock);
  const int64_t began = platform::unix_ns();
  const auto is_known = [&](const std::string& it) { return store.was_used(it, image.identity()); };
  const auto is_empty = [&](const std::string& it) { return store.is_empty(it); };
  // A start does not wait for the copy that another start is making.
  if (lock) {
    for (const std::string& cache : caches) {
      if (const auto tree = store.tree_of(cache)) (void)tree->remove(kKernelStage);  // A killed agent leaves it.
    }
    if (std::ranges::all_of(caches, is_known) && !std::ranges::all_of(caches, is_empty)) return;
    bool copied = false;
    const Result<> done = catching([&] { return copy_kernels(context, image, store, copied); });
    if (context.stop.stop_requested()) return;
    if (!done)
      context.warn(fmt::format("{} compiled kernels were copied, so the start may take longer: {}",
                               copied ? "not all" : "no", one_line(done.error())));
  }
  for (const std::string& cache : caches) store.note_use(cache, image.identity(), began);
}

}  // namespace sparkd::agent
