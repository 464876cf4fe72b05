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

}  // namespace sparkd::cli
