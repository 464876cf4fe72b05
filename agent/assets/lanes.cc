#include "agent/assets/lanes.h"

#include <sys/file.h>
#include <sys/statvfs.h>

#include "agent/peers/link.h"
#include "core/assets/asset.h"

namespace sparkd::agent {
namespace {

using namespace std::chrono_literals;

constexpr size_t kMostLanes = 8;

struct Lane {
  std::string source;
  std::function<Result<>(const v1::File&, Intake&)> pour;
};

// The Hub's client deletes a lock's file when it lets go, so a lock on a deleted file is taken again.
Result<platform::Fd> lock(const platform::Subtree& tree, const Path& path, const std::stop_token& stop) {
  do {
    platform::Fd file = TRY(tree.open_to_write(path));
    const bool locked = ::flock(file.get(), LOCK_EX | LOCK_NB) == 0;
    if (locked ? status_of(file).st_nlink > 0 : errno != EWOULDBLOCK) return file;
  } while (platform::pause(stop, 100ms));
  return unavailable("it was cancelled");
}

class Hauler {
 public:
  Hauler(const Job& job, Shelf& shelf, const v1::Manifest& manifest, std::stop_source stop)
      : job_(job), shelf_(shelf), manifest_(manifest), stop_(std::move(stop)) {}

  std::stop_token stop() const { return stop_.get_token(); }

  void add(const std::string& source, const v1::File& file) {
    auto known = std::ranges::find(waiting_, file.path(), [](const Waiting& it) { return it.file.path(); });
    if (known == waiting_.end()) known = waiting_.insert(waiting_.end(), Waiting{file});
    if (known->file.size() == file.size()) known->sources.insert(source);
  }

  Result<Haul> run(const std::vector<Lane>& lanes) {
    // Large files first, so that the streams end together.
    std::ranges::stable_sort(waiting_, std::greater(), [](const Waiting& it) { return it.file.size(); });
    const std::stop_callback on_stop(job_.stop, [&] { stop_.request_stop(); });
    {
      std::vector<std::jthread> threads;
      threads.reserve(lanes.size());
      for (const Lane& lane : lanes) threads.emplace_back([&] { drive(lane); });
    }
    shelf_.ledger->save();
    TRY(fatal_);
    haul_.bytes = bytes_;
    return haul_;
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

  void drive(const Lane& lane) {
    give_way();
    while (const std::optional<v1::File> file = next_for(lane.source)) {
      const Result<bool> whole = at(file->path(), bring(*file, lane));
      const std::scoped_lock lock(mutex_);
      if (whole && *whole) ++haul_.files;
      if (whole && !*whole) haul_.wrong.emplace(lane.source, file->path());
      if (whole) continue;
      haul_.troubles.emplace(lane.source, whole.error());
      if (whole.error().kind != Error::Kind::kUnavailable && stop_.request_stop()) fatal_ = Failure(whole.error());
      return;
    }
  }

  // False if what came has another hash.
  Result<bool> bring(const v1::File& file, const Lane& lane) {
    const Shelf::Landing landing = shelf_.landing(manifest_, file);
    const platform::Fd held = TRY(lock(shelf_.tree, landing.lock, stop()));
    // Whoever had the lock may have brought it.
    if (TRY(shelf_.check(manifest_, file, {nullptr, stop()})) > Verdict::kUnlinked) {
      const platform::Fd partial = TRY(shelf_.tree.open_to_write(landing.partial));
      const bool resumed = size_of(partial) > 0;
      const Path place = shelf_.tree.root() / landing.partial;
      bool whole = TRY(at(place, fill(partial, file, lane)));
      if (!whole && resumed) whole = TRY(at(place, fill(partial, file, lane)));
      if (!whole) return shelf_.tree.remove(landing.partial).map([] { return false; });
      TRY(shelf_.tree.rename(landing.partial, landing.final));
      shelf_.ledger->stamp(status_of(partial), file.hash());
    }
    TRY(shelf_.land(manifest_, file));
    return true;
  }

  // It leaves the file empty if its hash does not match.
  Result<bool> fill(const platform::Fd& partial, const v1::File& file, const Lane& lane) {
    Intake intake(partial.get(), file, [&](int64_t size) {
      job_.meter.add(size);
      bytes_ += size;
      if (size <= 0) return;
      (lane.source.empty() ? job_.totals.downloaded : job_.totals.received) += size;
      job_.pace(size, stop());
    });
    TRY(intake.resume(stop()));
    if (intake.size() < file.size()) TRY(lane.pour(file, intake));
    if (TRY(intake.finish())) return true;
    TRY(intake.start_over());
    return false;
  }

  const Job& job_;
  Shelf& shelf_;
  const v1::Manifest& manifest_;
  std::stop_source stop_;
  std::atomic<int64_t> bytes_ = 0;
  std::mutex mutex_;
  std::vector<Waiting> waiting_;
  Haul haul_;
  Result<> fatal_;
};

Result<> pour_from(PeerLink& link, const v1::File& file, Intake& intake) {
  TRY(link.ask(fmt::format("file {} {}", file.hash(), intake.size()), 20s));
  while (const size_t size = TRY(link.read(intake.room()))) TRY(intake.take(size));
  return {};
}

}  // namespace

Result<Haul> haul_from_peers(const Job& job, Shelf& shelf, const v1::Manifest& manifest,
                             const std::vector<v1::Offer>& offers) {
  // A slow route would hold a large file up long after the fast ones are through. What only it has comes later.
  const auto kind_of = [](const v1::Offer& it) { return it.routes(0).kind(); };
  const v1::Route::Kind best = kind_of(std::ranges::min(offers, {}, kind_of));
  const std::stop_source ending;
  Hauler hauler(job, shelf, manifest, ending);
  std::vector<const v1::Offer*> chosen;
  for (const v1::Offer& offer : offers) {
    if (kind_of(offer) != best) continue;
    chosen.push_back(&offer);
    for (const v1::File& file : offer.files()) hauler.add(offer.node(), file);
  }
  std::vector<Lane> lanes;
  for (size_t number = 0; number < kMostLanes; ++number) {
    for (const v1::Offer* offer : chosen) {
      if (lanes.size() == kMostLanes || number >= std::max<size_t>(4, 2 * best_routes(*offer))) continue;
      const auto link = std::make_shared<PeerLink>(*offer, number, hauler.stop());
      lanes.push_back({offer->node(), [link, &job](const v1::File& file, Intake& intake) {
                         Result<> poured = pour_from(*link, file, intake);
                         if (!link->detour().empty()) job.warn(link->detour());
                         return poured;
                       }});
    }
  }
  return hauler.run(lanes);
}

Result<Haul> haul_from_hub(const Job& job, Shelf& shelf, const v1::Manifest& manifest, const core::Files& files,
                           Hub& hub) {
  const std::stop_source ending;
  Hauler hauler(job, shelf, manifest, ending);
  for (const v1::File& file : files) hauler.add("", file);
  const auto pour = [&](const v1::File& file, Intake& intake) {
    return hub.download(manifest.commit(), file, intake, hauler.stop());
  };
  return hauler.run(std::vector<Lane>(kMostLanes, {"", pour}));
}

Result<uint64_t> check_room(const Shelf& shelf, const v1::Manifest& manifest, const core::Files& files) {
  uint64_t needed = 0;
  for (const v1::File& file : files) {
    const std::optional<struct stat> partial = shelf.tree.status(shelf.landing(manifest, file).partial);
    needed += file.size() - std::min<uint64_t>(file.size(), partial ? partial->st_size : 0);
  }
  struct statvfs disk{};
  Path folder = shelf.tree.root() / shelf.landing(manifest, files.front()).partial;
  while (::statvfs(folder.c_str(), &disk) != 0 && folder.has_relative_path()) folder = folder.parent_path();
  // A disk that is quite full would stop more than this copy.
  const uint64_t spare = std::min<uint64_t>(1024 * platform::kMiB, disk.f_blocks * disk.f_frsize / 100);
  const uint64_t free = disk.f_bavail * disk.f_frsize;
  if (disk.f_blocks == 0 || needed + spare <= free) return needed;
  return fail(fmt::format("the disk has too little space: {} more is needed, with {} to spare, and {} is free",
                          core::size_text(static_cast<double>(needed)), core::size_text(static_cast<double>(spare)),
                          core::size_text(static_cast<double>(free))),
              "free some; `sparkd model list` and `sparkd image list` show what takes it", shelf.tree.root());
}

}  // namespace sparkd::agent
