#pragma once

#include <functional>
#include <set>
#include <string>

#include "core/text/text.h"
#include "platform/tar_stream.h"

namespace sparkd::agent {

// Passes the archive of `docker save` on without the image's first layers, which Docker's classic store does not need
// if it has them. A layer that cannot be recognised for certain stays in. Use it from one thread.
class LayerFilter {
 public:
  using Sink = std::function<bool(std::string_view)>;

  LayerFilter(const core::Strings& layers, size_t left_out, Sink sink);
  LayerFilter(const LayerFilter&) = delete;
  LayerFilter& operator=(const LayerFilter&) = delete;

  // Returns false once the sink has refused.
  bool feed(std::string_view data);

 private:
  bool pass(const platform::TarStream::Entry& entry, std::string_view piece, bool is_first, bool is_last);
  bool is_left_out(const std::string& description, const std::string& folder) const;

  const Sink sink_;
  std::set<std::string> unwanted_;  // The entries' names.
  core::Strings chains_;            // Docker's ids for each unwanted layer on top of those below.
  std::string content_;             // The content of an entry that describes another.
  platform::TarStream entries_{std::bind_front(&LayerFilter::pass, this)};
};

}  // namespace sparkd::agent
