#pragma once

#include <termios.h>

#include <chrono>
#include <optional>
#include <string>

#include "platform/fd.h"

namespace sparkd::cli {

// The whole terminal, for a view that is redrawn. Make it before any thread starts, since it takes over signals.
// Destroying it leaves the terminal as it was.
class Screen {
 public:
  static bool available();

  Screen();
  Screen(const Screen&) = delete;
  Screen& operator=(const Screen&) = delete;
  ~Screen();

  // What does not fit is cut off.
  void draw(const std::string& text);
  // Returns early if the view should be drawn again. False once the user has asked to leave.
  bool wait(std::chrono::milliseconds duration);

 private:
  void enter();
  void leave();

  platform::Fd signals_;
  std::optional<termios> saved_;
  bool entered_ = false;
};

// `text` made printable, and cut to the size. A character counts as one column.
std::string fit(const std::string& text, size_t columns, size_t rows);

}  // namespace sparkd::cli
