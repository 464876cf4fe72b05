#pragma once

#include "core/paste/container.h"

// Reads the words of `docker run` and `docker exec`. Pure; any thread.
namespace sparkd::core {

// Returns the place of the word `verb`, if the words call it of Docker or Podman, perhaps through sudo or env.
std::optional<size_t> find_docker_verb(const Strings& words, std::string_view verb);

// Reads the options, the image and the command that follow the verb at `verb`. For `exec`, the image is the name of
// the container. Relative paths start at `folder`.
Result<> read_docker_words(const Strings& words, size_t verb, const Surroundings& around, const std::string& folder,
                           Container& container);

// Reads a file of variables as Docker does: each line as it stands, with any quotes.
Result<> add_raw_variables(std::string_view bytes, const std::string& source, const std::string& written,
                           Container& container);

// Splits the command of a Compose service or of a llama-swap model into words. No shell runs either. In Compose, a
// backslash always escapes, and the words end at an operator, from which on the text goes to `cut`.
Result<Strings> split_words(std::string_view text, std::string* cut = nullptr);

}  // namespace sparkd::core
