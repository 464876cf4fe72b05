#include "agent/assets/ledger.h"

#include "platform/crypto.h"
#include "platform/log.h"

namespace sparkd::agent {
namespace {

v1::Ledger load(const Path& file) {
  v1::Ledger content;
  return content.ParseFromString(platform::read_file(file, 64 * platform::kMiB).value_or("")) ? content : v1::Ledger();
}

}  // namespace

Ledger::Ledger(Path file, const std::string& subject)
    : file_(std::move(file)), content_(load(file_)), foreign_(content_.format() > kFormat) {
  if (foreign_) content_.Clear();
  content_.set_format(kFormat);
  content_.set_subject(subject);
}

void Ledger::change(const std::function<void(v1::Ledger&)>& change) {
  const std::scoped_lock lock(mutex_);
  change(content_);
  changed_ = true;
}

void Ledger::save() {
  const std::scoped_lock lock(mutex_);
  if (!std::exchange(changed_, false) || foreign_) return;
  const Result<> saved = platform::make_folder(file_.parent_path()).and_then([&] {
    return platform::write_file_durably(file_, content_.SerializeAsString());
  });
  if (!saved) platform::log_warning("{}; files will be checked again", one_line(saved.error()));
}

void Ledger::forget() {
  const std::scoped_lock lock(mutex_);
  const std::string subject = content_.subject();
  content_.Clear();
  content_.set_format(kFormat);
  content_.set_subject(subject);
  changed_ = false;
  (void)platform::remove_tree(file_);
}

std::string Ledger::hash_of(const struct stat& file) {
  const std::scoped_lock lock(mutex_);
  const auto found = content_.stamps().find(file.st_ino);
  if (found == content_.stamps().end()) return "";
  const v1::Stamp& stamp = found->second;
  const bool same = std::cmp_equal(stamp.size(), file.st_size) && stamp.modified_ns() == nanoseconds_of(file.st_mtim) &&
                    stamp.changed_ns() == nanoseconds_of(file.st_ctim);
  return same ? stamp.hash() : "";
}

void Ledger::stamp(const struct stat& file, const std::string& hash) {
  change([&](v1::Ledger& content) {
    v1::Stamp& stamp = (*content.mutable_stamps())[file.st_ino];
    stamp.set_size(file.st_size);
    stamp.set_modified_ns(nanoseconds_of(file.st_mtim));
    stamp.set_changed_ns(nanoseconds_of(file.st_ctim));
    stamp.set_hash(hash);
  });
}

std::shared_ptr<Ledger> Ledgers::open(const std::string& subject) {
  const std::scoped_lock lock(mutex_);
  if (std::shared_ptr<Ledger> known = open_[subject].lock()) return known;
  std::erase_if(open_, [](const auto& it) { return it.second.expired(); });
  auto ledger = std::make_shared<Ledger>(folder_ / platform::sha256_hex(subject), subject);
  open_[subject] = ledger;
  return ledger;
}

std::vector<std::string> Ledgers::subjects() const {
  std::vector<std::string> subjects;
  for (const std::string& name : platform::list_folder(folder_)) subjects.push_back(load(folder_ / name).subject());
  return subjects;
}

}  // namespace sparkd::agent
