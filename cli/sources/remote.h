#pragma once

#include <string>

#include "platform/files.h"

namespace sparkd::cli {

inline bool is_url(const std::string& text) {
  return text.starts_with("http://") || text.starts_with("https://");
}

// For messages: no password, and no query, which may hold a token.
std::string without_credentials(std::string url);

// A recipe's text. The last copy serves, with a warning, while the server cannot be reached.
Result<std::string> download_recipe(const std::string& url);

// `folder` must not exist yet. Git asks no questions.
Result<> git_clone(const std::string& url, const Path& folder);

}  // namespace sparkd::cli
