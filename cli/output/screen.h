#pragma once

#include <termios.h>

#include <chrono>
#include <optional>
#include <string>
#include <vector>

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
  // Returns the columns and the rows.
  static std::pair<size_t, size_t> size();
  // Returns the keys that were pressed. It returns early if the view should be drawn again, and returns nothing after a
  // signal or Ctrl-D.
  std::optional<std::vector<std::string>> wait(std::chrono::milliseconds duration);

 private:
  void enter();
  void leave();

  platform::Fd signals_;
  std::optional<termios> saved_;
  bool entered_ = false;
};

// Names the keys in a terminal's bytes: a character in lower case, or up, down, page-up, page-down or escape.
std::vector<std::string> keys_in(std::string_view bytes);

// Makes `text` printable and cuts it to the size. A character counts as one column.
std::string fit(const std::string& text, size_t columns, size_t rows);

}  // namespace sparkd::cli
