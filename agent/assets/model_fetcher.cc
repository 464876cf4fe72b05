#include "agent/assets/model_fetcher.h"

#include "agent/assets/edit_backup.h"
#include "agent/assets/parallel_transfer.h"
#include "core/assets/asset.h"
#include "core/model/fault.h"
#include "core/shell/scan.h"

namespace sparkd::agent {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr int kPeerTries = 3;
constexpr int kHubTries = 5;
constexpr auto kPeerTimeout = 60s;

// Fetches in rounds. Each round starts from what is on the disk, so it may fail at any point.
class ModelFetcher {
 public:
  ModelFetcher(const FetchContext& context, ModelStore& store, Path cache)
      : context_(context), store_(store), cache_(std::move(cache)) {}

  Result<> run() {
    const Result<v1::LocalAsset> own = store_.describe();
    if (!own) return leave_to_engine(own.error(), context_.fetch_request.for_rank());
    if (core::is_commit(context_.asset.model().revision()) && own->whole() && !core::lacks_config(own->manifest())) {
      manifest_ = own->manifest();
    } else if (const Result<> known = identify(); !known) {
      const bool maybe_a_path = context_.asset.model().guessed() && known.error().kind == Error::Kind::kBadInput;
      const bool engine_may_try =
          context_.fetch_request.for_rank() && !context_.fetch_request.offline() && !context_.asset.model().required();
      return leave_to_engine(known.error(), maybe_a_path || (not_found_ && engine_may_try));
    }
    if (own->whole() && own->manifest().commit() != manifest_.commit() && !context_.fetch_request.refresh())
      context_.warn(fmt::format("{} moves from commit {:.12} to {:.12}, which was fetched later; --pull asks the Hub",
                                name_, own->manifest().commit(), manifest_.commit()));
    while (!context_.stop.stop_requested()) {
      const core::Files wanted = TRY(store_.select(manifest_));
      const core::Files missing = TRY(find_missing(wanted));
      // No start waits for a README alone.
      const bool needless = std::ranges::all_of(missing, core::is_dispensable, &v1::File::path);
      if (missing.empty() || (needless && (given_up_ || (context_.fetch_request.for_rank() && begun_.empty()))))
        return finish(wanted);
      TRY(run_round(wanted, missing));
    }
    return unavailable("it was cancelled");
  }

 private:
  Result<> leave_to_engine(const Error& error, bool allowed) const {
    if (!allowed || context_.stop.stop_requested()) return Failure(error);
    if (!not_found_ || context_.asset.has_model())
      context_.warn(fmt::format("{} is left to the engine: {}", name_, one_line(error)));
    return {};
  }

  Result<> finish(const core::Files& wanted) {
    // A cache that cannot be written to is no reason not to serve from it.
    if (const Result<> done = store_.finish(manifest_, wanted, context_.fetch_request.refresh()); !done)
      context_.warn(one_line(done.error()));
    const Result<std::optional<Path>> edited =
        context_.asset.has_model() ? backup_.finish(manifest_, wanted) : std::nullopt;
    if (!edited) context_.warn(one_line(edited.error()));
    if (edited && *edited)
      context_.warn(fmt::format(
          "{0} had files that differ from the Hub's, which are kept in {1}. To serve those, pass -o model={1}", name_,
          core::shell_quote((*edited)->native())));
    store_.hashes->mark_used();
    return {};
  }

  Result<> identify() {
    request_.clear_wanted();
    request_.mutable_wanted()->set_commit(manifest_.commit());
    for (int tries = 1;;) {
      const v1::Identification reply = TRY(context_.locator.identify(request_, context_.stop));
      not_found_ = reply.unheard_of();
      for (const std::string& warning : reply.warnings()) context_.warn(warning);
      if (reply.has_busy()) {
        context_.meter.begin(reply.busy().doing(), reply.busy().done_bytes(), reply.busy().total_bytes());
        TRY(context_.wait("", 100ms));
      } else if (!reply.has_fault()) {
        manifest_ = reply.manifest();
        return {};
      } else if (reply.retry_s() > 0 && tries++ < kHubTries) {
        TRY(context_.wait(fmt::format("waiting {} s, since {}", reply.retry_s(), reply.fault().cause()),
                          1s * reply.retry_s()));
      } else {
        return Failure(core::to_error(reply.fault()));
      }
    }
  }

  Result<core::Files> find_missing(const core::Files& wanted) {
    const std::vector<FileState> states =
        TRY(check_files(store_, manifest_, wanted, name_, {&context_.meter, context_.stop}));
    if (std::ranges::count(states, FileState::kUnlinked) > 0) store_.begin(manifest_, wanted, {});
    core::Files missing;
    std::error_code ignored;
    for (size_t index = 0; index < wanted.size(); ++index) {
      const v1::File& file = wanted[index];
      if (context_.asset.has_model() && (states[index] == FileState::kUnlinked || states[index] == FileState::kDamaged))
        TRY(backup_.keep(manifest_, file, states[index] == FileState::kDamaged));
      if (states[index] == FileState::kUnlinked) TRY(store_.install(manifest_, file));
      if (states[index] == FileState::kEdited)
        context_.warn(fmt::format("{} of {} has been edited, and is left as it is; to undo that, delete {}",
                                  file.path(), name_,
                                  std::filesystem::weakly_canonical(
                                      store_.tree.root() / store_.candidate_paths(manifest_, file).back(), ignored)
                                      .native()));
      if (states[index] == FileState::kDamaged && damaged_.insert(file.path()).second) {
        ++context_.counters.damaged_files;
        const bool may_be_edited =
            context_.asset.has_model() &&
            size_of(store_.tree.open(store_.candidate_paths(manifest_, file).back())) >= file.size();
        context_.warn(fmt::format("{} of {} {}, and is fetched again", file.path(), name_,
                                  may_be_edited ? "differs from the Hub's" : "is damaged"));
      }
      if (states[index] > FileState::kUnlinked) missing.push_back(file);
    }
    return missing;
  }

  Result<> run_round(const core::Files& wanted, const core::Files& missing) {
    if (std::ranges::any_of(missing, [](const v1::File& it) { return it.hash().empty(); })) {
      if (request_.need_hashes()) return give_up(missing, fail("no node can read it", "check the file").value());
      request_.set_need_hashes(true);
      return identify();
    }
    left_ = TRY(check_disk_space(store_, manifest_, missing));
    uint64_t total = 0;
    for (const v1::File& file : missing) total += file.size();
    total_ = std::max(total_, total);
    if (std::string now = manifest_.SerializeAsString(); now != begun_) {
      begun_ = std::move(now);
      store_.begin(manifest_, wanted, missing);
      store_.hashes->save();
    }
    *request_.mutable_wanted() = manifest_;
    request_.mutable_wanted()->mutable_files()->Assign(missing.begin(), missing.end());

    core::Files archived = missing;
    std::erase_if(archived,
                  [&](const v1::File& it) { return unrestored_.contains(it.path()) || !store_.open_archived(it); });
    if (!archived.empty()) return restore(archived);
    const v1::Sources sources = TRY(context_.locator.locate(request_, context_.stop));
    if (const std::vector<v1::Offer> offers = usable(sources); !offers.empty()) return copy(offers);
    if (!sources.fetcher().empty())
      return context_.wait(fmt::format("waiting for {} to download {}", sources.fetcher(), name_), 200ms);
    for (const std::string& node : sources.silent()) {
      if (peer_failures_.contains(node) && Clock::now() - last_progress_ < kPeerTimeout)
        return context_.wait(fmt::format("waiting for {}, which has {}, to come back", node, name_), 300ms);
    }
    return fetch_from_hub(missing);
  }

  Result<> restore(const core::Files& files) {
    context_.meter.begin(fmt::format("copying {} from its archive", name_), total_ - left_, total_);
    const TransferResult result = TRY(copy_from_archive(context_, store_, manifest_, files));
    for (const auto& [source, path] : result.mismatched) {
      unrestored_.insert(path);
      context_.warn(fmt::format("{} of {} is damaged in the archive", path, name_));
    }
    for (const auto& [source, error] : context_.stop.stop_requested() ? decltype(result.errors)() : result.errors) {
      for (const v1::File& file : files) unrestored_.insert(file.path());
      peer_error_ =
          fail(fmt::format("the archive of {} cannot be read: {}", name_, error.cause), "connect its disk").value();
      context_.warn(peer_error_->cause);
    }
    return {};
  }

  std::vector<v1::Offer> usable(const v1::Sources& sources) {
    std::vector<v1::Offer> offers;
    for (v1::Offer offer : sources.offers()) {
      auto& files = *offer.mutable_files();
      const auto was_wrong = [&](const v1::File& it) {
        return damaged_copies_.contains({offer.node(), it.path(), it.written_ns()});
      };
      files.erase(std::remove_if(files.begin(), files.end(), was_wrong), files.end());
      if (peer_failures_[offer.node()] < kPeerTries && !files.empty() && !offer.routes().empty())
        offers.push_back(std::move(offer));
    }
    return offers;
  }

  bool note_progress(const TransferResult& result) {
    if (result.files == 0 && result.bytes <= 0) return false;
    last_progress_ = Clock::now();
    hub_failures_ = 0;
    return true;
  }

  Result<> copy(const std::vector<v1::Offer>& offers) {
    context_.meter.begin(fmt::format("copying {} from {}", name_, offers.size() > 1 ? "other nodes" : offers[0].node()),
                         total_ - left_, total_);
    const TransferResult result = TRY(copy_from_peers(context_, store_, manifest_, offers));
    const bool progress = note_progress(result);
    for (const auto& [node, path] : result.mismatched) {
      const auto& offered = std::ranges::find(offers, node, &v1::Offer::node)->files();
      damaged_copies_.emplace(node, path, std::ranges::find(offered, path, &v1::File::path)->written_ns());
      context_.warn(
          fmt::format("{} of {} is damaged on {}; `sparkd model verify` finds such files", path, name_, node));
    }
    for (const auto& [node, error] : result.errors) {
      peer_failures_[node] = progress ? 0 : peer_failures_[node] + 1;
      if (peer_failures_[node] < kPeerTries) continue;
      peer_error_ = error;
      context_.warn(fmt::format("{}; {}", error.cause, error.remedy));
    }
    return result.errors.empty() ? Result<>() : context_.wait("", progress ? 0s : 1s);
  }

  Result<> fetch_from_hub(const core::Files& missing) {
    if (!context_.asset.has_model())
      return give_up(missing, fail("it is in a local folder", "put it back, or bring its node online").value());
    if (context_.fetch_request.offline())
      return give_up(missing, fail("downloading is off", "run it without --offline").value());
    if (manifest_.inferred()) {
      request_.set_need_listing(true);
      const Result<> listed = identify();
      return listed ? listed : give_up(missing, listed.error());
    }
    if (hub_failures_ >= kHubTries) return give_up(missing, hub_error_);
    const std::chrono::seconds pause = TRY(download(missing));
    // The claim is released by now, so that a node with a better connection can take over.
    return context_.wait(pause > 0s ? fmt::format("waiting {} s, since {}", pause.count(), hub_error_.cause) : "",
                         pause);
  }

  // Returns how long to wait before the next round.
  Result<std::chrono::seconds> download(const core::Files& missing) {
    if (hub_is_offline()) {
      hub_error_ = fail("HF_HUB_OFFLINE is set for the node's agent", "unset it").value();
      hub_failures_ += 2;
      return 1s;
    }
    const Claims::Claim claim(context_.fetching, name_);
    const v1::Sources sources = TRY(context_.locator.locate(request_, context_.stop));
    if (!sources.fetcher().empty() || !usable(sources).empty()) return 0s;
    context_.meter.begin("downloading " + name_, total_ - left_, total_);
    if (!ranges_) ranges_ = std::make_unique<RangePool>();
    HubClient hub(sources.hub(), cache_, name_);
    const TransferResult result = TRY(download_from_hub(context_, store_, manifest_, missing, hub, *ranges_));
    for (const auto& entry : result.mismatched) {
      if (!damaged_downloads_.insert(entry.second).second)
        return fail(fmt::format("{} of {} came twice with another hash than the Hub lists", entry.second, name_),
                    "it was not kept; check HF_ENDPOINT and any proxy, or try again later");
    }
    const bool progress = note_progress(result);
    if (result.errors.empty()) return 0s;
    hub_error_ = result.errors.begin()->second;
    if (!progress) ++hub_failures_;
    return 1s *
           std::max(hub.retry_s(), hub_failures_ < kHubTries ? (1U << static_cast<unsigned>(hub_failures_)) / 2 : 0);
  }

  // Fails, unless every missing file is dispensable or exists in an edited form on another node.
  Result<> give_up(const core::Files& missing, Error why) {
    given_up_ = std::ranges::all_of(missing, core::is_dispensable, &v1::File::path);
    if (given_up_) return {};
    if (std::ranges::none_of(
            missing, [](const v1::File& it) { return it.edited_hash().empty() && !core::is_dispensable(it.path()); })) {
      for (v1::File& file : *manifest_.mutable_files()) {
        if (file.edited_hash().empty() || std::ranges::count(missing, file.path(), &v1::File::path) == 0) continue;
        context_.warn(fmt::format("{} of {} is copied as another node has edited it", file.path(), name_));
        file.set_hash(std::exchange(*file.mutable_edited_hash(), ""));
        file.set_size(file.edited_size());
        file.set_loose(true);
      }
      manifest_.set_inferred(true);
      return {};
    }
    if (peer_error_)
      why = {why.kind, fmt::format("{}, and {}", peer_error_->cause, why.cause), "", peer_error_->remedy};
    const std::string more = missing.size() > 1 ? fmt::format(" and {} more", missing.size() - 1) : "";
    return fail(fmt::format("{} lacks a whole {}{}, which no other node can give: {}", name_, missing[0].path(), more,
                            why.cause),
                why.remedy);
  }

  const FetchContext& context_;
  ModelStore& store_;
  const Path cache_;
  const std::string name_ = core::name_of(context_.asset);
  const EditBackup backup_{store_, cache_, context_.asset.model().repository()};
  v1::AssetRequest request_ = context_.request();
  v1::Manifest manifest_;
  std::string begun_;  // The manifest last passed to ModelStore::begin().
  bool not_found_ = false;
  bool given_up_ = false;  // Only files that no engine needs are missing.
  uint64_t total_ = 0;
  uint64_t left_ = 0;
  std::set<std::string> damaged_;
  // Each node, path and time of modification. A node that has mended its copy is asked again.
  std::set<std::tuple<std::string, std::string, int64_t>> damaged_copies_;
  std::set<std::string> damaged_downloads_;
  std::set<std::string> unrestored_;          // The files that the archive has failed to give.
  std::map<std::string, int> peer_failures_;  // Consecutive failures, by each node that has made an offer.
  std::optional<Error> peer_error_;
  std::unique_ptr<RangePool> ranges_;
  int hub_failures_ = 0;
  Error hub_error_;
  Clock::time_point last_progress_ = Clock::now();
};

}  // namespace

Result<> fetch_model(const FetchContext& context, ModelStore& store, const Path& cache) {
  return ModelFetcher(context, store, cache).run();
}

Result<std::vector<FileState>> check_files(ModelStore& store, const v1::Manifest& manifest, const core::Files& files,
                                           const std::string& name, const ReadContext& progress) {
  constexpr int kThreads = 4;
  uint64_t unchecked = 0;
  for (const v1::File& file : files) unchecked += file.hash().empty() ? 0 : store.unchecked_bytes(manifest, file);
  std::vector<Result<FileState>> results(files.size());
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t index = next++; index < files.size(); index = next++)
      results[index] = store.check(manifest, files[index], progress);
  };
  if (unchecked > 0) {
    progress.meter->begin("checking " + name, 0, unchecked);
    std::vector<std::jthread> threads(kThreads);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        lower_thread_priority();
        work();
      });
    }
  }
  work();
  if (progress.stop.stop_requested()) return unavailable("it was cancelled");
  std::vector<FileState> states;
  states.reserve(results.size());
  for (const Result<FileState>& result : results) states.push_back(TRY(result));
  return states;
}

}  // namespace sparkd::agent
