#pragma once

#include "core/engine/engine.h"

// Supplies the program of a command that was written for an image's entrypoint. Pure; any thread.
namespace sparkd::core {

// Returns whether the statement starts any engine that sparkd knows.
bool starts_an_engine(const Statement& statement);
// Returns the engine that the image's name speaks of, or null.
const Engine* engine_in_image(const std::string& image);
// Returns the engine whose flags these are, or null.
const Engine* engine_of_flags(const Statement& arguments);
// The images of llama.cpp's own Dockerfiles keep the programs in /app, which is not on their PATH.
bool is_own_llama_image(const std::string& image);
// Returns whether the image is one of the engines' own, which give their arguments to the engine.
bool entrypoint_is_engine(const std::string& image);

struct ProgramHints {
  std::string image;
  std::string runtime;
  std::string model;
  bool only_arguments = false;  // The text is known to hold no program.
};
// Puts the engine's program before a command that starts with a flag, a model or `serve`. Other text stays as it is.
std::string with_program(std::string text, const ProgramHints& hints);

}  // namespace sparkd::core
