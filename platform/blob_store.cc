#include "platform/blob_store.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "platform/crypto.h"

namespace sparkd::platform {

Result<std::string> BlobStore::put(std::string_view content) const {
  std::string digest = sha256_hex(content);
  const Path path = folder_ / digest;
  if (get(digest) && ::utimensat(AT_FDCWD, path.c_str(), nullptr, 0) == 0) return digest;
  TRY(make_folder(folder_));
  TRY(write_file_durably(path, content));
  return digest;
}

bool BlobStore::has(const std::string& digest) const {
  return digest.size() == 64 && digest.find_first_not_of("0123456789abcdef") == std::string::npos &&
         platform::exists(folder_ / digest);
}

Result<std::string> BlobStore::get(const std::string& digest) const {
  const char* remedy = "send it again with `sparkd run` or `sparkd tuned add`";
  if (!has(digest)) return fail(fmt::format("the stored file {:.12} is missing", digest), remedy, folder_);
  std::string content = TRY(read_file(folder_ / digest, kMaxBlobBytes));
  if (sha256_hex(content) != digest) return fail("the stored file is damaged", remedy, folder_ / digest);
  return content;
}

void BlobStore::sweep(const std::set<std::string>& keep, std::chrono::seconds age) const {
  for (const std::string& name : list_folder(folder_)) {
    std::error_code code;
    const auto written = std::filesystem::last_write_time(folder_ / name, code);
    if (code || keep.contains(name) || std::filesystem::file_time_type::clock::now() - written < age) continue;
    std::filesystem::remove(folder_ / name, code);
  }
}

}  // namespace sparkd::platform
