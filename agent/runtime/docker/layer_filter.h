#pragma once

#include <functional>
#include <set>
#include <string>

#include "core/text/text.h"

namespace sparkd::agent {

// Passes the archive of `docker save` on without the image's first layers, which Docker's classic store does not need
// if it has them. A layer that cannot be recognised for certain stays in. Use it from one thread.
class LayerFilter {
 public:
  using Sink = std::function<bool(std::string_view)>;

  LayerFilter(const core::Strings& layers, size_t left_out, Sink sink);

  // Returns false once the sink has refused.
  bool feed(std::string_view data);

 private:
  bool begin_entry();
  void end_entry();
  bool is_left_out(const std::string& description, const std::string& folder) const;

  const Sink sink_;
  std::set<std::string> unwanted_;  // The entries' names.
  core::Strings chains_;            // Docker's ids for each unwanted layer on top of those below.
  std::string held_;                // A header in the making, after any extended one.
  std::string name_;
  std::string content_;  // The content of an entry that describes another.
  uint64_t size_ = 0;
  uint64_t left_ = 0;  // The entry's unread bytes, with its padding.
  std::optional<uint64_t> next_size_;
  size_t header_at_ = 0;
  enum class Mode : unsigned char { kPass, kDrop, kRead, kExtension } mode_ = Mode::kPass;
};

}  // namespace sparkd::agent
