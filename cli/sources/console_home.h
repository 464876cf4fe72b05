#pragma once

#include "platform/archive.h"

namespace sparkd::cli {

// Copies the user's registries as a part of the home folder of the console's commands. The controller opens no file of
// the user's. What cannot be copied is left out, with a warning. Main thread only.
platform::Tree copy_registries();
// The whole home folder, which also has the folders `recipes` and `mods` of the current folder.
platform::Tree console_home();

}  // namespace sparkd::cli
