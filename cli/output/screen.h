#pragma once

#include <termios.h>

#include <chrono>
#include <optional>
#include <string>

#include "platform/fd.h"

namespace sparkd::cli {

// Takes over the whole terminal for a view that is redrawn, and restores it when destroyed. Main thread only. A Screen
// blocks signals, so make it before any other thread starts.
class Screen {
 public:
  static bool available();

  Screen();
  Screen(const Screen&) = delete;
  Screen& operator=(const Screen&) = delete;
  ~Screen();

  // Text that does not fit is cut off.
  void draw(const std::string& text);
  // Returns early if the view should be drawn again, and returns false once the user has asked to leave.
  bool wait(std::chrono::milliseconds duration);

 private:
  void enter();
  void leave();

  platform::Fd signals_;
  std::optional<termios> saved_;
  bool entered_ = false;
};

// Makes `text` printable and cuts it to the size. A character counts as one column.
std::string fit(const std::string& text, size_t columns, size_t rows);

}  // namespace sparkd::cli
