#include "agent/assets/file_supply.h"
#include "agent/assets/model_folder.h"
#include "agent/assets/stock.h"
#include "agent/assets/sweeping.h"
#include "core/assets/asset.h"
#include "platform/clock.h"

namespace sparkd::agent {
namespace {

using Order = v1::StockOrder;

class ModelStock {
 public:
  explicit ModelStock(const Stocktaking& taking) : taking_(taking), order_(taking.order) {}

  Result<> visit(Repository& repository, const std::string& name) {
    const Paths all = whole_repository(repository);
    v1::Item item = item_of(v1::Item::MODEL, name, repository, all);
    std::vector<v1::Manifest> snapshots;
    for (const std::string& commit : repository.commits()) snapshots.push_back(repository.infer(commit));
    item.set_version(repository.describe().value_or(v1::Holding()).manifest().commit());
    if (item.version().empty() && !snapshots.empty()) item.set_version(snapshots.back().commit());
    for (const v1::Manifest& manifest : snapshots) {
      const auto& files = manifest.files();
      if (manifest.commit() == item.version())
        item.set_whole(
            std::ranges::any_of(files, core::is_main_weights, &v1::File::path) &&
            std::ranges::all_of(files, [&](const v1::File& it) { return repository.seems_whole(manifest, it); }));
    }
    if (order_.action() == Order::VERIFY) TRY(verify(repository, snapshots, item));
    if (order_.action() <= Order::VERIFY) return add(item);
    if (order_.action() == Order::REMOVE || is_unused(item))
      return remove(item, name,
                    [&] { return remove_paths(repository.tree, all).map([&] { repository.ledger->forget(); }); });

    // Another program may still be at work on a recent unfinished file.
    constexpr int64_t kDayMs = 86'400'000;
    const Paths old =
        leftovers(repository, {order_.keep().begin(), order_.keep().end()}, std::max(unused_since_, now_ - kDayMs));
    if (old.empty()) return {};
    return remove(item_of(v1::Item::LEFTOVERS, name, repository, old), name,
                  [&] { return remove_paths(repository.tree, old); });
  }

  Result<> visit(ModelFolder& folder, const std::string& name) {
    const v1::Manifest copies = folder.copies();
    Paths paths;
    for (const v1::File& file : copies.files()) paths.insert(file.path());
    v1::Item item = item_of(v1::Item::FOLDER, name, folder, paths);
    if (item.bytes() == 0) return {};
    item.set_whole(std::ranges::all_of(paths, [&](const Path& it) { return folder.tree.status(it).has_value(); }));
    if (order_.action() == Order::VERIFY) TRY(verify(folder, {copies}, item));
    if (order_.action() <= Order::VERIFY) return add(item);
    if (order_.action() == Order::PRUNE && !is_unused(item)) return {};
    return remove(item, name, [&] { return folder.remove_copies(); });
  }

  // An engine's parts of it depend on each other, so it is emptied whole or not at all.
  Result<> visit_compile_cache(const Path& folder, const std::string& name) {
    const platform::Subtree tree(folder);
    const Extent extent = extent_of(tree, {""});
    v1::Item item;
    item.set_kind(v1::Item::COMPILE_CACHE);
    item.set_name(folder);
    item.set_bytes(extent.bytes);
    const int64_t used =
        taking_.ledgers.open(kCacheSubject + name)->look([](const v1::Ledger& it) { return it.used_unix_ms(); });
    if (used > 0) item.set_used_unix_ms(std::max(used, extent.touched_unix_ms));
    item.set_whole(true);
    if (extent.bytes == 0) return {};
    if (order_.action() == Order::LIST) return add(item);
    if (order_.action() != Order::PRUNE || !is_unused(item)) return {};
    const core::Strings entries = platform::list_folder(folder);
    return remove(item, name, [&] { return remove_paths(tree, {entries.begin(), entries.end()}); });
  }

  Items items;

 private:
  static v1::Item item_of(v1::Item::Kind kind, const std::string& name, const Shelf& shelf, const Paths& paths) {
    v1::Item item;
    item.set_kind(kind);
    item.set_name(name);
    item.set_bytes(extent_of(shelf.tree, paths).bytes);
    item.set_used_unix_ms(shelf.ledger->look([](const v1::Ledger& it) { return it.used_unix_ms(); }));
    return item;
  }

  static Result<> remove_paths(const platform::Subtree& tree, const Paths& paths) {
    for (const Path& path : paths) TRY(tree.remove(path));
    return {};
  }

  Result<> add(const v1::Item& item) {
    items.push_back(item);
    return {};
  }

  // What sparkd has never used is the user's own affair.
  bool is_unused(const v1::Item& item) const {
    return item.used_unix_ms() > 0 && item.used_unix_ms() < unused_since_ && !core::has(order_.keep(), item.name());
  }

  Result<> remove(const v1::Item& item, const std::string& name, const std::function<Result<>()>& removal) {
    if (TRY(taking_.unless_used(name, [&] { return order_.dry_run() ? Result<>() : removal(); }))) return add(item);
    if (order_.action() == Order::PRUNE) return {};
    return fail(name + " is in use", "stop the deployment or the pull that uses it");
  }

  // What is found is stamped, so that the next start repairs it.
  Result<> verify(Shelf& shelf, const std::vector<v1::Manifest>& manifests, v1::Item& item) const {
    shelf.ledger->change([](v1::Ledger& it) { it.clear_stamps(); });
    for (const v1::Manifest& manifest : manifests) {
      const core::Files files(manifest.files().begin(), manifest.files().end());
      const std::vector<Verdict> verdicts = TRY(check_files(shelf, manifest, files, item.name(), taking_.reading));
      for (size_t index = 0; index < files.size(); ++index) {
        const std::string path = manifests.size() > 1
                                     ? fmt::format("{} at {:.8}", files[index].path(), manifest.commit())
                                     : files[index].path();
        if (verdicts[index] == Verdict::kEdited) item.add_notes(path + " has been edited");
        if (verdicts[index] == Verdict::kWhole && files[index].hash().empty())
          item.add_notes(path + " has no known hash");
        if (verdicts[index] > Verdict::kEdited)
          item.add_problems(path + (verdicts[index] == Verdict::kDamaged ? " is damaged" : " is missing"));
      }
    }
    item.set_whole(item.whole() && item.problems().empty());
    return {};
  }

  const Stocktaking& taking_;
  const Order& order_;
  const int64_t now_ = platform::unix_ms();
  const int64_t unused_since_ = now_ + 1 - (int64_t{order_.unused_seconds()} * 1000);
};

}  // namespace

Result<Items> take_model_stock(const Stocktaking& taking, const Owner& owner, const Path& compile_caches) {
  constexpr std::string_view kPrefix = "models--";
  const Order& order = taking.order;
  const auto asked = [&](const std::string& name) {
    return order.names().empty() ? order.action() != Order::REMOVE : core::has(order.names(), name);
  };
  ModelStock stock(taking);
  for (const std::string& folder : platform::list_folder(owner.model_cache / "hub")) {
    const std::string name =
        folder.starts_with(kPrefix) ? core::replace_all(folder.substr(kPrefix.size()), "--", "/") : "";
    const std::optional<v1::Model> model = core::parse_repository(name);
    if (!model || !asked(name)) continue;
    Repository repository(owner.model_cache, *model, taking.ledgers);
    TRY(stock.visit(repository, name));
  }
  for (const std::string& subject : taking.ledgers.subjects()) {
    const std::string name =
        subject.starts_with(ModelFolder::kSubject) ? subject.substr(ModelFolder::kSubject.size()) : "";
    if (name.empty() || !asked(name)) continue;
    ModelFolder folder(name, taking.ledgers);
    TRY(stock.visit(folder, name));
  }
  for (const std::string& cache : order.compile_caches()) {
    if (!order.names().empty() || !core::is_safe_path(cache)) continue;
    for (const Path& root : {compile_caches, owner.account.home}) {
      if (!platform::Subtree(root).leads_out(cache)) TRY(stock.visit_compile_cache(root / cache, cache));
    }
  }
  return std::move(stock.items);
}

}  // namespace sparkd::agent
