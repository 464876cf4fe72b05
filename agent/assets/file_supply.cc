#include "agent/assets/file_supply.h"

#include "agent/assets/edits.h"
#include "agent/assets/lanes.h"
#include "core/assets/asset.h"
#include "core/model/fault.h"
#include "core/shell/scan.h"
#include "platform/clock.h"

namespace sparkd::agent {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr int kPeerTries = 3;
constexpr int kHubTries = 5;
constexpr auto kPatienceWithPeer = 60s;

// Works in rounds. Each starts from what is on the disk, so that a round may fail at any point.
class FileSupply {
 public:
  FileSupply(const Job& job, Shelf& shelf, Path cache) : job_(job), shelf_(shelf), cache_(std::move(cache)) {}

  Result<> run() {
    const Result<v1::Holding> own = shelf_.describe();
    if (!own) return leave_to_engine(own.error(), job_.errand.for_rank());
    if (core::is_commit(job_.asset.model().revision()) && own->whole()) {
      manifest_ = own->manifest();
    } else if (const Result<> known = identify(); !known) {
      const bool maybe_a_path = job_.asset.model().guessed() && known.error().kind == Error::Kind::kBadInput;
      const bool engine_may_try = job_.errand.for_rank() && !job_.errand.offline() && !job_.asset.model().required();
      return leave_to_engine(known.error(), maybe_a_path || (unheard_of_ && engine_may_try));
    }
    if (own->whole() && own->manifest().commit() != manifest_.commit() && !job_.errand.refresh())
      job_.warn(fmt::format("{} moves from commit {:.12} to {:.12}, which was fetched later; --pull asks the Hub",
                            name_, own->manifest().commit(), manifest_.commit()));
    while (!job_.stop.stop_requested()) {
      const core::Files wanted = TRY(shelf_.select(manifest_));
      const core::Files missing = TRY(find_missing(wanted));
      // No start waits for a README alone.
      const bool needless = std::ranges::all_of(missing, core::is_dispensable, &v1::File::path);
      if (missing.empty() || (needless && (given_up_ || (job_.errand.for_rank() && begun_.empty()))))
        return finish(wanted);
      TRY(round(wanted, missing));
    }
    return unavailable("it was cancelled");
  }

 private:
  Result<> leave_to_engine(const Error& error, bool allowed) const {
    if (!allowed || job_.stop.stop_requested()) return Failure(error);
    if (!unheard_of_ || job_.asset.has_model())
      job_.warn(fmt::format("{} is left to the engine: {}", name_, one_line(error)));
    return {};
  }

  Result<> finish(const core::Files& wanted) {
    // A cache that cannot be written to is no reason not to serve from it.
    if (const Result<> done = shelf_.finish(manifest_, wanted, job_.errand.refresh()); !done)
      job_.warn(one_line(done.error()));
    const Result<std::optional<Path>> edited = job_.asset.has_model() ? edits_.settle(manifest_, wanted) : std::nullopt;
    if (!edited) job_.warn(one_line(edited.error()));
    if (edited && *edited)
      job_.warn(fmt::format(
          "{0} had files that differ from the Hub's, which are kept in {1}. To serve those, pass -o model={1}", name_,
          core::shell_quote((*edited)->native())));
    shelf_.ledger->change([](v1::Ledger& it) { it.set_used_unix_ms(platform::unix_ms()); });
    return {};
  }

  Result<> identify() {
    request_.clear_wanted();
    request_.mutable_wanted()->set_commit(manifest_.commit());
    for (int tries = 1;;) {
      const v1::Identification reply = TRY(job_.broker.identify(request_, job_.stop));
      unheard_of_ = reply.unheard_of();
      if (reply.has_busy()) {
        job_.meter.begin(reply.busy().doing(), reply.busy().done_bytes(), reply.busy().total_bytes());
        TRY(job_.wait("", 100ms));
      } else if (!reply.has_fault()) {
        manifest_ = reply.manifest();
        return {};
      } else if (reply.retry_s() > 0 && tries++ < kHubTries) {
        TRY(job_.wait(fmt::format("waiting {} s, since {}", reply.retry_s(), reply.fault().cause()),
                      1s * reply.retry_s()));
      } else {
        return Failure(core::to_error(reply.fault()));
      }
    }
  }

  Result<core::Files> find_missing(const core::Files& wanted) {
    const std::vector<Verdict> verdicts = TRY(check_files(shelf_, manifest_, wanted, name_, {&job_.meter, job_.stop}));
    core::Files missing;
    std::error_code ignored;
    for (size_t index = 0; index < wanted.size(); ++index) {
      const v1::File& file = wanted[index];
      if (job_.asset.has_model() && (verdicts[index] == Verdict::kUnlinked || verdicts[index] == Verdict::kDamaged))
        TRY(edits_.keep(manifest_, file, verdicts[index] == Verdict::kDamaged));
      if (verdicts[index] == Verdict::kUnlinked) TRY(shelf_.land(manifest_, file));
      if (verdicts[index] == Verdict::kEdited)
        job_.warn(fmt::format(
            "{} of {} has been edited, and is left as it is; to undo that, delete {}", file.path(), name_,
            std::filesystem::weakly_canonical(shelf_.tree.root() / shelf_.places(manifest_, file).back(), ignored)
                .native()));
      if (verdicts[index] == Verdict::kDamaged && damaged_.insert(file.path()).second) {
        ++job_.totals.damaged_files;
        const bool may_be_edited =
            job_.asset.has_model() && size_of(shelf_.tree.open(shelf_.places(manifest_, file).back())) >= file.size();
        job_.warn(fmt::format("{} of {} {}, and is fetched again", file.path(), name_,
                              may_be_edited ? "differs from the Hub's" : "is damaged"));
      }
      if (verdicts[index] > Verdict::kUnlinked) missing.push_back(file);
    }
    return missing;
  }

  Result<> round(const core::Files& wanted, const core::Files& missing) {
    if (std::ranges::any_of(missing, [](const v1::File& it) { return it.hash().empty(); })) {
      if (request_.need_hashes()) return give_up(missing, fail("no node can read it", "check the file").value());
      request_.set_need_hashes(true);
      return identify();
    }
    left_ = TRY(check_room(shelf_, manifest_, missing));
    uint64_t total = 0;
    for (const v1::File& file : missing) total += file.size();
    total_ = std::max(total_, total);
    if (std::string now = manifest_.SerializeAsString(); now != begun_) {
      begun_ = std::move(now);
      shelf_.begin(manifest_, wanted, missing);
      shelf_.ledger->save();
    }
    *request_.mutable_wanted() = manifest_;
    request_.mutable_wanted()->mutable_files()->Assign(missing.begin(), missing.end());

    const v1::Sources sources = TRY(job_.broker.locate(request_, job_.stop));
    if (const std::vector<v1::Offer> offers = usable(sources); !offers.empty()) return copy(offers);
    if (!sources.fetcher().empty())
      return job_.wait(fmt::format("waiting for {} to download {}", sources.fetcher(), name_), 200ms);
    for (const std::string& node : sources.silent()) {
      if (peer_failures_.contains(node) && Clock::now() - last_progress_ < kPatienceWithPeer)
        return job_.wait(fmt::format("waiting for {}, which has {}, to come back", node, name_), 300ms);
    }
    return fetch_from_outside(missing);
  }

  std::vector<v1::Offer> usable(const v1::Sources& sources) {
    std::vector<v1::Offer> offers;
    for (v1::Offer offer : sources.offers()) {
      auto& files = *offer.mutable_files();
      const auto was_wrong = [&](const v1::File& it) { return wrong_.contains({offer.node(), it.path()}); };
      files.erase(std::remove_if(files.begin(), files.end(), was_wrong), files.end());
      if (peer_failures_[offer.node()] < kPeerTries && !files.empty() && !offer.routes().empty())
        offers.push_back(std::move(offer));
    }
    return offers;
  }

  bool note_progress(const Haul& haul) {
    if (haul.files == 0 && haul.bytes <= 0) return false;
    last_progress_ = Clock::now();
    hub_failures_ = 0;
    return true;
  }

  Result<> copy(const std::vector<v1::Offer>& offers) {
    job_.meter.begin(fmt::format("copying {} from {}", name_, offers.size() > 1 ? "other nodes" : offers[0].node()),
                     total_ - left_, total_);
    const Haul haul = TRY(haul_from_peers(job_, shelf_, manifest_, offers));
    const bool progress = note_progress(haul);
    for (const auto& [node, path] : haul.wrong) {
      wrong_.emplace(node, path);
      job_.warn(fmt::format("{} of {} is damaged on {}; `sparkd model verify` finds such files", path, name_, node));
    }
    for (const auto& [node, error] : haul.troubles) {
      peer_failures_[node] = progress ? 0 : peer_failures_[node] + 1;
      if (peer_failures_[node] < kPeerTries) continue;
      peer_trouble_ = error;
      job_.warn(fmt::format("{}; {}", error.cause, error.remedy));
    }
    return haul.troubles.empty() ? Result<>() : job_.wait("", progress ? 0s : 1s);
  }

  Result<> fetch_from_outside(const core::Files& missing) {
    if (!job_.asset.has_model())
      return give_up(missing, fail("it is in a local folder", "put it back, or bring its node online").value());
    if (job_.errand.offline()) return give_up(missing, fail("downloading is off", "run it without --offline").value());
    if (manifest_.inferred()) {
      request_.set_need_listing(true);
      const Result<> listed = identify();
      return listed ? listed : give_up(missing, listed.error());
    }
    if (hub_failures_ >= kHubTries) return give_up(missing, hub_trouble_);
    const std::chrono::seconds pause = TRY(download(missing));
    // With no claim, so that a node with better luck can take over.
    return job_.wait(pause > 0s ? fmt::format("waiting {} s, since {}", pause.count(), hub_trouble_.cause) : "", pause);
  }

  // Returns how long to wait before the next round.
  Result<std::chrono::seconds> download(const core::Files& missing) {
    if (hub_is_off()) {
      hub_trouble_ = fail("HF_HUB_OFFLINE is set for the node's agent", "unset it").value();
      hub_failures_ += 2;
      return 1s;
    }
    const Claims::Claim claim(job_.fetching, name_);
    const v1::Sources sources = TRY(job_.broker.locate(request_, job_.stop));
    if (!sources.fetcher().empty() || !usable(sources).empty()) return 0s;
    job_.meter.begin("downloading " + name_, total_ - left_, total_);
    Hub hub(sources.hub(), cache_, name_);
    const Haul haul = TRY(haul_from_hub(job_, shelf_, manifest_, missing, hub));
    for (const auto& entry : haul.wrong) {
      if (!wrong_.insert(entry).second)
        return fail(fmt::format("{} of {} came twice with another hash than the Hub lists", entry.second, name_),
                    "it was not kept; check HF_ENDPOINT and any proxy, or try again later");
    }
    const bool progress = note_progress(haul);
    if (haul.troubles.empty()) return 0s;
    hub_trouble_ = haul.troubles.begin()->second;
    if (!progress) ++hub_failures_;
    return 1s *
           std::max(hub.retry_s(), hub_failures_ < kHubTries ? (1U << static_cast<unsigned>(hub_failures_)) / 2 : 0);
  }

  // Where all that lacks is a small file that another node has edited, that will do.
  Result<> give_up(const core::Files& missing, Error why) {
    given_up_ = std::ranges::all_of(missing, core::is_dispensable, &v1::File::path);
    if (given_up_) return {};
    if (std::ranges::none_of(
            missing, [](const v1::File& it) { return it.edited_hash().empty() && !core::is_dispensable(it.path()); })) {
      for (v1::File& file : *manifest_.mutable_files()) {
        if (file.edited_hash().empty() || std::ranges::count(missing, file.path(), &v1::File::path) == 0) continue;
        job_.warn(fmt::format("{} of {} is copied as another node has edited it", file.path(), name_));
        file.set_hash(std::exchange(*file.mutable_edited_hash(), ""));
        file.set_size(file.edited_size());
        file.set_loose(true);
      }
      manifest_.set_inferred(true);
      return {};
    }
    if (peer_trouble_)
      why = {why.kind, fmt::format("{}, and {}", peer_trouble_->cause, why.cause), "", peer_trouble_->remedy};
    const std::string more = missing.size() > 1 ? fmt::format(" and {} more", missing.size() - 1) : "";
    return fail(fmt::format("{} lacks a whole {}{}, which no other node can give: {}", name_, missing[0].path(), more,
                            why.cause),
                why.remedy);
  }

  const Job& job_;
  Shelf& shelf_;
  const Path cache_;
  const std::string name_ = core::name_of(job_.asset);
  const Edits edits_{shelf_, cache_, job_.asset.model().repository()};
  v1::AssetRequest request_ = job_.request();
  v1::Manifest manifest_;
  std::string begun_;  // The manifest that the shelf was told of.
  bool unheard_of_ = false;
  bool given_up_ = false;  // On files that no engine needs.
  uint64_t total_ = 0;
  uint64_t left_ = 0;
  std::set<std::string> damaged_;
  std::set<std::pair<std::string, std::string>> wrong_;
  std::map<std::string, int> peer_failures_;  // In a row, for each node that has offered anything.
  std::optional<Error> peer_trouble_;
  int hub_failures_ = 0;
  Error hub_trouble_;
  Clock::time_point last_progress_ = Clock::now();
};

}  // namespace

Result<> supply_files(const Job& job, Shelf& shelf, const Path& cache) {
  return FileSupply(job, shelf, cache).run();
}

Result<std::vector<Verdict>> check_files(Shelf& shelf, const v1::Manifest& manifest, const core::Files& files,
                                         const std::string& name, const Reading& reading) {
  constexpr int kThreads = 4;
  uint64_t unchecked = 0;
  for (const v1::File& file : files) unchecked += file.hash().empty() ? 0 : shelf.unchecked_bytes(manifest, file);
  std::vector<Result<Verdict>> results(files.size());
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t index = next++; index < files.size(); index = next++)
      results[index] = shelf.check(manifest, files[index], reading);
  };
  if (unchecked > 0) {
    reading.meter->begin("checking " + name, 0, unchecked);
    std::vector<std::jthread> threads(kThreads);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        give_way();
        work();
      });
    }
  }
  work();
  if (reading.stop.stop_requested()) return unavailable("it was cancelled");
  std::vector<Verdict> verdicts;
  verdicts.reserve(results.size());
  for (const Result<Verdict>& result : results) verdicts.push_back(TRY(result));
  return verdicts;
}

}  // namespace sparkd::agent
