#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/text/text.h"
#include "platform/result.h"
#include "sparkd/v1/model.pb.h"

// Writes to standard output and standard error. All text passes through core::printable, since much of it comes from
// engines and recipes. Only one thread at a time may write to each of the two streams.
namespace sparkd::cli {

// Prints a line of the verb's result on standard output.
void print(std::string_view line);
// Prints the bytes on standard output, unchanged.
void print_bytes(std::string_view bytes);
// Fails if any of the result could not be written.
Result<> check_output();
// Sets the exit status of a verb that returns no error, such as `exec`.
void set_exit_status(int status);
int exit_status();
// Notes, warnings and errors go to standard error.
void note(std::string_view line);
void warn(std::string_view line);
void print_error(const Error& error);
// Makes `error` the verb's outcome, and prints the error that it replaces.
void add_failure(Result<>& outcome, const Error& error);
// Shows lines that stay below the notes until others replace them. The lines must fit live_width(), which is 0 if
// standard error is no terminal.
void show_live(const core::Strings& lines);
size_t live_width();
// Returns the text as a line of at most `width` columns.
std::string live_line(std::string_view text, size_t width);
// Returns one line of at most `width` columns, with a bar if the total is known.
std::string progress_bar(const std::string& node, const v1::Transfer& transfer, size_t width);

std::string describe(const Error& error);
// Aligns the rows in columns. The first row is the heading.
std::string table(const std::vector<core::Strings>& rows);
std::string or_dash(const std::string& text);
std::string duration_text(double seconds);
// Formats a time like "2 h 5 min", to the nearest minute.
std::string span_text(double seconds);
// Formats an estimate like "about 12 min".
std::string rough_duration_text(double seconds);
std::string local_time(int64_t unix_ms);

}  // namespace sparkd::cli
