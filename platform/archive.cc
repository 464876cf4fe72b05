#include "platform/archive.h"

#include <archive.h>
#include <archive_entry.h>
#include <unistd.h>

#include <array>
#include <clocale>
#include <memory>

namespace sparkd::platform {
namespace {

namespace fs = std::filesystem;
using Type = TreeEntry::Type;
using Archive = std::unique_ptr<archive, decltype(&archive_free)>;

// libarchive converts a zip's file names to the thread's locale, and drops those that the "C" locale cannot spell.
class Utf8Names {
 public:
  Utf8Names() : previous_(::uselocale(utf8())) {}
  Utf8Names(const Utf8Names&) = delete;
  Utf8Names& operator=(const Utf8Names&) = delete;
  ~Utf8Names() { ::uselocale(previous_); }

 private:
  static locale_t utf8() {
    static locale_t locale = ::newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
    return locale;
  }
  locale_t previous_;
};

Failure too_large() {
  return bad_input(fmt::format("it holds more than {} MiB or {} files", kMaxTreeBytes / kMiB, kMaxTreeEntries),
                   "mount large files with -v, or put them in the image");
}

Failure damaged(archive* handle) {
  const char* why = archive_error_string(handle);
  return bad_input(fmt::format("it is not a readable archive: {}", why != nullptr ? why : "it ends too soon"),
                   "pack it again, or give the folder itself");
}

Failure escapes(std::string_view name) {
  return bad_input(fmt::format("its entry `{}` would land outside its folder", name),
                   "pack it again with relative paths only");
}

Failure odd_type(std::string_view name) {
  return bad_input(fmt::format("`{}` is not a file, a folder or a symbolic link", name), "remove it");
}

// Returns "" for an entry that is left out.
Result<std::string> clean_name(std::string_view name) {
  Path clean;
  for (const Path& part : Path(name)) {
    if (part == ".." || part.is_absolute()) return escapes(name);
    if (part == ".git") return "";
    if (part != "." && !part.empty()) clean /= part;
  }
  return clean.native();
}

Result<TreeEntry> read_entry(archive* reader, archive_entry* header, size_t room) {
  if (archive_entry_filetype(header) == AE_IFDIR) return TreeEntry{Type::kFolder};
  if (const char* target = archive_entry_symlink(header)) return TreeEntry{Type::kSymlink, target};
  if (archive_entry_filetype(header) != AE_IFREG) return odd_type(archive_entry_pathname(header));
  TreeEntry entry{(archive_entry_perm(header) & 0100U) != 0 ? Type::kExecutable : Type::kFile};
  if (static_cast<size_t>(archive_entry_size(header)) > room) return too_large();
  std::array<char, 65536> buffer{};
  while (const la_ssize_t count = archive_read_data(reader, buffer.data(), buffer.size())) {
    if (count < 0) return damaged(reader);
    entry.content.append(buffer.data(), static_cast<size_t>(count));
    if (entry.content.size() > room) return too_large();
  }
  return entry;
}

Result<Archive> open_reader(std::string_view bytes) {
  Archive reader(archive_read_new(), archive_free);
  archive_read_support_format_zip(reader.get());
  archive_read_support_format_tar(reader.get());
  if (archive_read_open_memory(reader.get(), bytes.data(), bytes.size()) != ARCHIVE_OK) return damaged(reader.get());
  return reader;
}

// Refuses an archive whose headers exceed the limits, before any memory is spent on it.
Result<> check_headers(std::string_view bytes) {
  const Archive reader = TRY(open_reader(bytes));
  size_t room = kMaxTreeBytes;
  archive_entry* header = nullptr;
  for (size_t count = 0; archive_read_next_header(reader.get(), &header) == ARCHIVE_OK; ++count) {
    const auto size = static_cast<size_t>(archive_entry_size(header));
    if (size > room || count > 2 * kMaxTreeEntries) return too_large();
    room -= size;
  }
  return {};
}

// Adds the folders that entries imply, and refuses an entry below a link, which could lead anywhere.
Result<> complete_folders(Tree& tree) {
  for (const auto& [name, entry] : tree) {
    const Path parent = Path(name).parent_path();
    for (Path folder = parent; !folder.empty(); folder = folder.parent_path()) {
      const auto [it, added] = tree.try_emplace(folder.native(), TreeEntry{Type::kFolder});
      if (it->second.type != Type::kFolder) return escapes(name);
      if (!added) break;
    }
    if (tree.size() > kMaxTreeEntries) return too_large();
  }
  return {};
}

Result<TreeEntry> read_entry(const fs::directory_entry& file, size_t room) {
  std::error_code code;
  const fs::file_status status = file.symlink_status(code);
  if (fs::is_directory(status)) return TreeEntry{Type::kFolder};
  if (fs::is_symlink(status)) return TreeEntry{Type::kSymlink, fs::read_symlink(file, code)};
  if (!fs::is_regular_file(status)) return odd_type(file.path().native());
  if (file.file_size(code) > room) return too_large();
  std::string content = TRY(read_file(file, room));
  const bool executable = (status.permissions() & fs::perms::owner_exec) != fs::perms::none;
  return TreeEntry{executable ? Type::kExecutable : Type::kFile, std::move(content)};
}

void describe(archive_entry* header, const TreeEntry& entry) {
  archive_entry_set_perm(header, entry.type == Type::kFile ? 0644 : 0755);
  if (entry.type == Type::kFolder) {
    archive_entry_set_filetype(header, AE_IFDIR);
  } else if (entry.type == Type::kSymlink) {
    archive_entry_set_filetype(header, AE_IFLNK);
    archive_entry_copy_symlink(header, entry.content.c_str());
  } else {
    archive_entry_set_filetype(header, AE_IFREG);
    archive_entry_set_size(header, static_cast<la_int64_t>(entry.content.size()));
  }
}

}  // namespace

Result<Tree> read_tree(const Path& folder, const std::function<bool(const std::string&)>& skips) {
  Tree tree;
  size_t room = kMaxTreeBytes;
  std::error_code code;
  for (fs::recursive_directory_iterator it(folder, code), end; !code && it != end; it.increment(code)) {
    if (it->path().filename() == ".git" || (skips && skips(it->path().lexically_relative(folder)))) {
      it.disable_recursion_pending();
      continue;
    }
    TreeEntry entry = TRY(read_entry(*it, room));
    room -= std::min(room, entry.content.size());
    tree.emplace(it->path().lexically_relative(folder), std::move(entry));
    if (tree.size() > kMaxTreeEntries) return too_large();
  }
  if (code) return bad_input("cannot read all of it: " + code.message(), "check its permissions");
  return tree;
}

Result<Tree> unpack(std::string_view archive) {
  const Utf8Names names;
  TRY(check_headers(archive));
  const Archive reader = TRY(open_reader(archive));
  Tree tree;
  size_t room = kMaxTreeBytes;
  archive_entry* header = nullptr;
  for (int status = 0; (status = archive_read_next_header(reader.get(), &header)) != ARCHIVE_EOF;) {
    if (status < ARCHIVE_WARN || archive_entry_pathname(header) == nullptr) return damaged(reader.get());
    std::string name = TRY(clean_name(archive_entry_pathname(header)));
    if (name.empty()) continue;
    TreeEntry entry = TRY(read_entry(reader.get(), header, room));
    room -= std::min(room, entry.content.size());
    tree.insert_or_assign(std::move(name), std::move(entry));
    if (tree.size() > kMaxTreeEntries) return too_large();
  }
  TRY(complete_folders(tree));
  return tree;
}

Result<std::string> pack(const Tree& tree) {
  std::string bytes;
  TRY(pack_into(tree, [&](std::string_view piece) { bytes += piece; }));
  return bytes;
}

Result<> pack_into(const Tree& tree, std::function<void(std::string_view)> sink) {
  const Archive writer(archive_write_new(), archive_free);
  archive_write_set_format_gnutar(writer.get());
  archive_write_set_bytes_in_last_block(writer.get(), 1);
  const auto append = [](archive*, void* out, const void* data, size_t size) -> la_ssize_t {
    (*static_cast<decltype(sink)*>(out))({static_cast<const char*>(data), size});
    return static_cast<la_ssize_t>(size);
  };
  if (archive_write_open(writer.get(), &sink, nullptr, append, nullptr) != ARCHIVE_OK) return damaged(writer.get());
  for (const auto& [name, entry] : tree) {
    const std::unique_ptr<archive_entry, decltype(&archive_entry_free)> header(archive_entry_new(), archive_entry_free);
    archive_entry_copy_pathname(header.get(), name.c_str());
    describe(header.get(), entry);
    if (archive_write_header(writer.get(), header.get()) < ARCHIVE_WARN) return damaged(writer.get());
    if (archive_entry_size(header.get()) > 0 &&
        archive_write_data(writer.get(), entry.content.data(), entry.content.size()) < 0) {
      return damaged(writer.get());
    }
  }
  if (archive_write_close(writer.get()) != ARCHIVE_OK) return damaged(writer.get());
  return {};
}

Result<> write_tree(const Tree& tree, const Path& folder) {
  TRY(make_folder(folder, 0755));
  for (const auto& [name, entry] : tree) {
    const Path path = folder / name;
    if (entry.type == Type::kFolder) {
      TRY(make_folder(path, 0755));
    } else if (entry.type != Type::kSymlink) {
      TRY(write_file(path, entry.content, entry.type == Type::kFile ? 0644 : 0755));
    } else if (::symlink(entry.content.c_str(), path.c_str()) != 0) {
      return system_failure("make the link", path.native());
    }
  }
  return {};
}

}  // namespace sparkd::platform
