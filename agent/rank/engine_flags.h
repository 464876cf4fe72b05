#pragma once

#include "agent/runtime/executor.h"

// Asks a prepared or running rank's engine for its flags. It blocks, so any thread but the loop may call it.
namespace sparkd::agent {

// Returns the flags with blanks between them, or an empty text if the engine has not answered within two minutes.
std::string ask_for_flags(Executor& executor, const RankInstance& instance, const std::stop_token& stop);

}  // namespace sparkd::agent
