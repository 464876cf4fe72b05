#pragma once

#include <string>

#include "platform/files.h"

// Downloads recipes and clones repositories. The functions block; main thread only.
namespace sparkd::cli {

inline bool is_url(const std::string& text) {
  return text.starts_with("http://") || text.starts_with("https://");
}

// Returns the URL as messages show it: with no password, and no query, which may hold a token.
std::string without_credentials(std::string url);

// Returns a recipe's text. While the server cannot be reached, the last copy is used, with a warning.
Result<std::string> download_recipe(const std::string& url);

// `folder` must not exist yet. Git asks no questions.
Result<> git_clone(const std::string& url, const Path& folder);
// Moves a clone to the branch, tag or commit, unless `ref` is empty, and fetches its submodules.
Result<> git_check_out(const Path& folder, const std::string& ref);
// Returns the start of the folder's commit, with "-dirty" if files have changed since. Empty if it is no checkout's
// root.
std::string git_commit(const Path& folder);

}  // namespace sparkd::cli
