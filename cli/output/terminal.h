#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/text/text.h"
#include "platform/result.h"

// All text passes through core::printable, since much of it comes from engines and recipes.
namespace sparkd::cli {

// The result, on standard output.
void print(std::string_view line);
// As it is.
void print_bytes(std::string_view bytes);
// Whether all of the result could be written.
Result<> check_output();
// For a verb that succeeds with a status of its own.
void set_exit_status(int status);
int exit_status();
// Everything else, on standard error.
void note(std::string_view line);
void warn(std::string_view line);
void print_error(const Error& error);
// Of several failures, the verb returns the last. The earlier ones are printed.
void add_failure(Result<>& outcome, const Error& error);
// Lines that stay below the notes, until others take their place. They must fit live_width(), which is 0 where
// standard error is no terminal.
void show_live(const core::Strings& lines);
size_t live_width();

std::string describe(const Error& error);
// The first row is the heading.
std::string table(const std::vector<core::Strings>& rows);
std::string duration_text(double seconds);
std::string local_time(int64_t unix_ms);

}  // namespace sparkd::cli
