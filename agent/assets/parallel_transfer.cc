#include "agent/assets/parallel_transfer.h"

#include <sys/file.h>
#include <sys/statvfs.h>

#include "agent/assets/peer_client.h"
#include "core/assets/asset.h"

namespace sparkd::agent {
namespace {

using namespace std::chrono_literals;

constexpr size_t kMaxStreams = 8;

struct Stream {
  std::string source;
  std::function<Result<>(const v1::File&, VerifyingWriter&)> read_into;
};

// The Hub's client deletes a lock's file when it lets go, so a lock on a deleted file is taken again.
Result<platform::Fd> lock(const platform::ConfinedDir& tree, const Path& path, const std::stop_token& stop) {
  do {
    platform::Fd file = TRY(tree.open_to_write(path));
    const bool locked = ::flock(file.get(), LOCK_EX | LOCK_NB) == 0;
    if (locked ? status_of(file).st_nlink > 0 : errno != EWOULDBLOCK) return file;
  } while (platform::pause(stop, 100ms));
  return unavailable("it was cancelled");
}

class ParallelTransfer {
 public:
  ParallelTransfer(const FetchContext& context, ModelStore& store, const v1::Manifest& manifest)
      : context_(context), store_(store), manifest_(manifest) {}

  std::stop_token stop() const { return stop_.get_token(); }

  void add(const std::string& source, const v1::File& file) {
    auto known = std::ranges::find(waiting_, file.path(), [](const Waiting& it) { return it.file.path(); });
    if (known == waiting_.end()) known = waiting_.insert(waiting_.end(), Waiting{file});
    if (known->file.size() == file.size()) known->sources.insert(source);
  }

  Result<TransferResult> run(const std::vector<Stream>& streams) {
    // Large files go first, so that the streams end together.
    std::ranges::stable_sort(waiting_, std::greater(), [](const Waiting& it) { return it.file.size(); });
    const std::stop_callback on_stop(context_.stop, [&] { stop_.request_stop(); });
    {
      std::vector<std::jthread> threads;
      threads.reserve(streams.size());
      for (const Stream& stream : streams) threads.emplace_back([&] { run_stream(stream); });
    }
    store_.hashes->save();
    TRY(fatal_);
    result_.bytes = bytes_;
    return result_;
  }

 private:
  struct Waiting {
    v1::File file;
    std::set<std::string> sources;
  };

  std::optional<v1::File> next_for(const std::string& source) {
    const std::scoped_lock lock(mutex_);
    const auto found = std::ranges::find_if(waiting_, [&](const Waiting& it) { return it.sources.contains(source); });
    if (found == waiting_.end() || stop_.stop_requested()) return std::nullopt;
    v1::File file = std::move(found->file);
    waiting_.erase(found);
    return file;
  }

  void run_stream(const Stream& stream) {
    lower_thread_priority();
    while (const std::optional<v1::File> file = next_for(stream.source)) {
      const Result<bool> whole = at(file->path(), fetch_file(*file, stream));
      const std::scoped_lock lock(mutex_);
      if (whole && *whole) ++result_.files;
      if (whole && !*whole) result_.mismatched.emplace(stream.source, file->path());
      if (whole) continue;
      result_.errors.emplace(stream.source, whole.error());
      if (whole.error().kind != Error::Kind::kUnavailable && stop_.request_stop()) fatal_ = Failure(whole.error());
      return;
    }
  }

  // Returns false if the file arrived with another hash.
  Result<bool> fetch_file(const v1::File& file, const Stream& stream) {
    const ModelStore::StagingPaths staging = store_.staging(manifest_, file);
    const platform::Fd held = TRY(lock(store_.tree, staging.lock, stop()));
    // The lock's last holder may have fetched the file.
    if (TRY(store_.check(manifest_, file, {nullptr, stop()})) > FileState::kUnlinked) {
      const platform::Fd partial = TRY(store_.tree.open_to_write(staging.partial));
      const bool resumed = size_of(partial) > 0;
      const Path place = store_.tree.root() / staging.partial;
      bool whole = TRY(at(place, fill(partial, file, stream)));
      if (!whole && resumed) whole = TRY(at(place, fill(partial, file, stream)));
      if (!whole) return store_.tree.remove(staging.partial).map([] { return false; });
      TRY(store_.tree.rename(staging.partial, staging.final));
      store_.hashes->put(status_of(partial), file.hash());
    }
    TRY(store_.install(manifest_, file));
    return true;
  }

  // Returns false, and empties the file, if its hash does not match.
  Result<bool> fill(const platform::Fd& partial, const v1::File& file, const Stream& stream) {
    VerifyingWriter writer(partial.get(), file, [&](int64_t size) {
      context_.meter.add(size);
      bytes_ += size;
      if (size <= 0) return;
      (stream.source.empty() ? context_.counters.downloaded : context_.counters.received) += size;
      context_.throttle(size, stop());
    });
    TRY(writer.resume(stop()));
    if (writer.size() < file.size()) TRY(stream.read_into(file, writer));
    if (TRY(writer.finish())) return true;
    TRY(writer.reset());
    return false;
  }

  const FetchContext& context_;
  ModelStore& store_;
  const v1::Manifest& manifest_;
  std::stop_source stop_;
  std::atomic<int64_t> bytes_ = 0;
  std::mutex mutex_;
  std::vector<Waiting> waiting_;
  TransferResult result_;
  Result<> fatal_;
};

Result<> read_from_peer(PeerClient& peer, const v1::File& file, VerifyingWriter& writer) {
  TRY(peer.request(fmt::format("file {} {}", file.hash(), writer.size()), 20s));
  while (const size_t size = TRY(peer.read(writer.buffer()))) TRY(writer.commit(size));
  return {};
}

}  // namespace

Result<TransferResult> copy_from_peers(const FetchContext& context, ModelStore& store, const v1::Manifest& manifest,
                                       const std::vector<v1::Offer>& offers) {
  // Only the best routes are used, since a slow one would hold up a large file. Files that only a slow peer has come in
  // a later round.
  const auto kind_of = [](const v1::Offer& it) { return it.routes(0).kind(); };
  const v1::Route::Kind best = kind_of(std::ranges::min(offers, {}, kind_of));
  ParallelTransfer transfer(context, store, manifest);
  std::vector<const v1::Offer*> chosen;
  for (const v1::Offer& offer : offers) {
    if (kind_of(offer) != best) continue;
    chosen.push_back(&offer);
    for (const v1::File& file : offer.files()) transfer.add(offer.node(), file);
  }
  std::vector<Stream> streams;
  for (size_t number = 0; number < kMaxStreams; ++number) {
    for (const v1::Offer* offer : chosen) {
      if (streams.size() == kMaxStreams || number >= std::max<size_t>(4, 2 * best_routes(*offer))) continue;
      const auto peer = std::make_shared<PeerClient>(*offer, number, transfer.stop());
      streams.push_back({offer->node(), [peer, &context](const v1::File& file, VerifyingWriter& writer) {
                           Result<> done = read_from_peer(*peer, file, writer);
                           if (!peer->fallback_warning().empty()) context.warn(peer->fallback_warning());
                           return done;
                         }});
    }
  }
  return transfer.run(streams);
}

// One stream, since more would slow a spinning disk down.
Result<TransferResult> copy_from_archive(const FetchContext& context, ModelStore& store, const v1::Manifest& manifest,
                                         const core::Files& files) {
  constexpr const char* kSource = "the archive";
  ParallelTransfer transfer(context, store, manifest);
  for (const v1::File& file : files) transfer.add(kSource, file);
  return transfer.run({{kSource, [&](const v1::File& file, VerifyingWriter& writer) {
                          return copy_rest(store.open_archived(file).get(), writer, transfer.stop());
                        }}});
}

Result<TransferResult> download_from_hub(const FetchContext& context, ModelStore& store, const v1::Manifest& manifest,
                                         const core::Files& files, HubClient& hub, RangePool& pool) {
  ParallelTransfer transfer(context, store, manifest);
  for (const v1::File& file : files) transfer.add("", file);
  const auto read_into = [&](const v1::File& file, VerifyingWriter& writer) {
    return hub.download(manifest.commit(), file, pool, writer, transfer.stop());
  };
  return transfer.run(std::vector<Stream>(kMaxStreams, {"", read_into}));
}

Result<uint64_t> check_disk_space(const ModelStore& store, const v1::Manifest& manifest, const core::Files& files) {
  uint64_t needed = 0;
  for (const v1::File& file : files) {
    const std::optional<struct stat> partial = store.tree.status(store.staging(manifest, file).partial);
    needed += file.size() - std::min<uint64_t>(file.size(), partial ? partial->st_size : 0);
  }
  struct statvfs disk{};
  Path folder = store.tree.root() / store.staging(manifest, files.front()).partial;
  while (::statvfs(folder.c_str(), &disk) != 0 && folder.has_relative_path()) folder = folder.parent_path();
  // A full disk would stop more than this copy.
  const uint64_t spare = std::min<uint64_t>(1024 * platform::kMiB, disk.f_blocks * disk.f_frsize / 100);
  const uint64_t free = disk.f_bavail * disk.f_frsize;
  if (disk.f_blocks == 0 || needed + spare <= free) return needed;
  return fail(fmt::format("the disk has too little space: {} more is needed, with {} to spare, and {} is free",
                          core::size_text(static_cast<double>(needed)), core::size_text(static_cast<double>(spare)),
                          core::size_text(static_cast<double>(free))),
              "free some; `sparkd model list` and `sparkd image list` show what takes it", store.tree.root());
}

}  // namespace sparkd::agent
