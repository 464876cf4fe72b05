#pragma once

#include "platform/archive.h"

namespace sparkd::cli {

// Copies the user's registries, and the folders `recipes` and `mods` of the current folder, as a home folder for the
// console's commands. The controller opens no file of the user's. What cannot be copied is left out, with a warning.
// Main thread only.
platform::Tree console_home();

}  // namespace sparkd::cli
