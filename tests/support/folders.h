#pragma once

#include <cstdlib>
#include <string>

#include "platform/files.h"
#include "tests/support/results.h"

namespace sparkd::test {

class TempFolder {
 public:
  TempFolder() {
    std::string name = std::filesystem::temp_directory_path() / "sparkd-test-XXXXXX";
    if (::mkdtemp(name.data()) == nullptr) throw std::runtime_error("cannot make " + name);
    path_ = name;
  }
  TempFolder(const TempFolder&) = delete;
  TempFolder& operator=(const TempFolder&) = delete;
  ~TempFolder() { EXPECT_TRUE(platform::remove_tree(path_)); }

  const Path& path() const { return path_; }
  Path operator/(const std::string& name) const { return path_ / name; }

  Path write(const std::string& name, const std::string& content, mode_t mode = 0644) const {
    must(platform::make_folder((path_ / name).parent_path()));
    must(platform::write_file(path_ / name, content, mode));
    return path_ / name;
  }

 private:
  Path path_;
};

}  // namespace sparkd::test
