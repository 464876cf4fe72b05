#pragma once

#include <memory>
#include <optional>
#include <string>

#include "platform/files.h"

namespace sparkd::cli {

// Reads lines at a terminal with libedit's editing keys, and keeps them in a file that only the user can read. The
// prompt goes to standard error. Main thread only.
class LineEditor {
 public:
  static constexpr int kLinesKept = 1000;

  explicit LineEditor(Path history_file);
  ~LineEditor();

  // Nothing at the end of the input.
  std::optional<std::string> read();

 private:
  struct Library;

  Result<> keep(const std::string& line) const;

  const Path history_file_;
  const std::unique_ptr<Library> library_;
  bool warned_ = false;
};

}  // namespace sparkd::cli
