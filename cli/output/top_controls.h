#pragma once

#include <optional>
#include <string>

#include "core/text/text.h"

namespace sparkd::cli {

// What the keys of `sparkd top` have chosen: a deployment, a view of it, and perhaps a question. No I/O; one thread at
// a time.
class TopControls {
 public:
  enum class View : unsigned char { kCluster, kLogs, kWhy };
  enum class Action : unsigned char { kQuit, kRestart, kStop };

  // Keeps the selection on its deployment. If that has gone, the first is selected, and an open question lapses.
  void set_deployments(core::Strings names);
  // Takes a key as Screen names it. A restart or a stop is for selected(), and is returned only after a yes.
  std::optional<Action> press(const std::string& key);
  // Shows the text until the next key.
  void tell(std::string text) { told_ = std::move(text); }
  // Returns the part of the view's text that is scrolled to, and below it the keys or the question.
  std::string frame(const std::string& text, size_t columns, size_t rows);

  bool is_asking() const { return asked_.has_value(); }
  View view() const { return view_; }
  const std::string& selected() const { return selected_; }

 private:
  void move(int lines);
  std::string footer(size_t columns) const;

  core::Strings names_;
  std::string selected_;
  View view_ = View::kCluster;
  std::optional<Action> asked_;
  std::string told_;
  int scroll_ = 0;  // Lines from the top, or in the logs from the end.
  int page_ = 1;
};

}  // namespace sparkd::cli
