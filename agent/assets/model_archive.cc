#include "agent/assets/model_archive.h"

#include <fcntl.h>
#include <google/protobuf/util/json_util.h>
#include <sys/file.h>
#include <unistd.h>

#include "agent/assets/verifying_writer.h"
#include "core/assets/archive.h"
#include "core/assets/asset.h"
#include "platform/ownership.h"

namespace sparkd::agent {
namespace {

constexpr const char* kIndexFile = "index.json";
constexpr const char* kUnfinished = ".incomplete";

}  // namespace

std::optional<dev_t> disk_of(const Path& folder) {
  struct stat info{};
  return ::stat(folder.c_str(), &info) == 0 && S_ISDIR(info.st_mode) ? std::optional(info.st_dev) : std::nullopt;
}

ModelArchive::ModelArchive(const Path& folder, const std::string& repository)
    : tree_(folder), home_(core::replace_all(repository, "/", "--")) {}

Result<> ModelArchive::begin_writing() {
  if (!disk_of(tree_.root())) TRY(platform::make_owned_folder(tree_.root()));
  disk_ = disk_of(tree_.root());
  lock_ = TRY(tree_.open_to_write(home_ / "lock"));
  if (::flock(lock_.get(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) return {};
  return fail("another command is writing to this archive", "wait for it to end", tree_.root() / home_);
}

Result<> ModelArchive::check_disk() const {
  if (disk_ && disk_of(tree_.root()) == disk_) return {};
  return fail("the disk has gone", "mount it again", tree_.root());
}

Result<v1::ArchiveIndex> ModelArchive::read_index() const {
  v1::ArchiveIndex index;
  if (!tree_.status(home_ / kIndexFile)) return index;
  google::protobuf::util::JsonParseOptions lenient;
  lenient.ignore_unknown_fields = true;
  const Path place = tree_.root() / home_ / kIndexFile;
  if (!JsonStringToMessage(tree_.read(home_ / kIndexFile, 64 * platform::kMiB), &index, lenient).ok() ||
      !core::is_sound(index))
    return fail("the archive's index is damaged", "restore that file, or move its folder away", place);
  if (index.format() > kFormat) return fail("a later sparkd has written this archive", "upgrade sparkd", place);
  return index;
}

// Where the disk has links, each snapshot is also a folder that any engine can serve.
Result<> ModelArchive::write_index(const v1::ArchiveIndex& index) const {
  for (const v1::Manifest& snapshot : index.snapshots()) {
    for (const v1::File& file : snapshot.files()) {
      const Path link = home_ / "snapshots" / snapshot.commit() / file.path();
      const bool is_owners = tree_.status(link) && tree_.link_target(link).empty();
      if (open(file) && !is_owners) (void)tree_.link(blob(file).lexically_relative(link.parent_path()), link);
    }
  }
  std::string text;
  if (!google::protobuf::util::MessageToJsonString(index, &text).ok()) return fail("the index cannot be encoded");
  TRY(check_disk());
  TRY(tree_.write(home_ / kIndexFile, text));
  if (::syncfs(tree_.open(home_ / kIndexFile).get()) != 0)
    return platform::system_failure("write to the disk", tree_.root().native());
  return {};
}

platform::Fd ModelArchive::open(const v1::File& file) const {
  platform::Fd found = core::is_hash(file.hash()) ? tree_.open(blob(file)) : platform::Fd();
  return found && size_of(found) == file.size() ? std::move(found) : platform::Fd();
}

uint64_t ModelArchive::unfinished_bytes() const {
  uint64_t bytes = 0;
  for (const std::string& name : platform::list_folder(tree_.root() / home_ / "blobs")) {
    if (name.ends_with(kUnfinished)) bytes += size_of(tree_.open(home_ / "blobs" / name));
  }
  return bytes;
}

Result<> ModelArchive::copy(const v1::File& file, const platform::Fd& source, const ReadContext& progress) const {
  const Path staging = blob(file).native() + kUnfinished;
  TRY(check_disk());
  const platform::Fd partial = TRY(tree_.open_to_write(staging));
  VerifyingWriter writer(partial.get(), file, [&](int64_t size) { progress.meter->add(size); });
  TRY(writer.resume(progress.stop));
  progress.meter->add(static_cast<int64_t>(writer.size()));
  TRY(copy_rest(source.get(), writer, progress.stop));
  const bool whole = TRY(writer.finish());
  TRY(check_disk());
  return whole ? tree_.rename(staging, blob(file)) : tree_.remove(staging);
}

Result<bool> ModelArchive::verify(const v1::File& file, const ReadContext& progress) const {
  const platform::Fd stored = open(file);
  if (!stored) return false;
  ::fdatasync(stored.get());
  ::posix_fadvise(stored.get(), 0, 0, POSIX_FADV_DONTNEED);
  platform::Hasher hasher(file.hash(), file.size());
  TRY(hash_file(stored.get(), hasher, [&](int64_t size) { progress.meter->add(size); }, progress.stop));
  return hasher.finish() == file.hash();
}

// The second try mends what an earlier copy has left damaged.
Result<> ModelArchive::add(const v1::File& file, const platform::Fd& source, const ReadContext& progress) const {
  const Path place = tree_.root() / blob(file);
  for (const bool again : {false, true}) {
    if (again || !open(file)) TRY(at(place, copy(file, source, progress)));
    if (TRY(at(place, verify(file, progress)))) return {};
  }
  return fail(fmt::format("the copy of {} has another hash than the original had", file.path()),
              "check that disk, and run `sparkd model verify`", place);
}

}  // namespace sparkd::agent
