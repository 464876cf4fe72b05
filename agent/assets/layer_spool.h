#pragma once

#include <chrono>
#include <span>

#include "core/text/text.h"
#include "platform/files.h"
#include "platform/tar_stream.h"

namespace sparkd::agent {

// Returns what the peers call an entry of an image's archive. A layer's entry is named after its content.
std::string layer_key(const platform::TarStream::Entry& entry);

// Keeps each layer of an image's archive as it arrives, since Docker drops them all if the copy is interrupted. The
// next try gives Docker these first, and asks the peer for the rest. The spool is a convenience: without room on the
// disk, or while another copy has it, it keeps nothing. Calls block; use it from one thread.
class LayerSpool {
 public:
  // `bytes` is the size of what is to be copied.
  LayerSpool(Path folder, uint64_t bytes);
  LayerSpool(const LayerSpool&) = delete;
  LayerSpool& operator=(const LayerSpool&) = delete;
  ~LayerSpool();

  // The layers that earlier tries have left.
  const core::Strings& keys() const { return keys_; }
  // Gives their entries, piece by piece, and then 0.
  Result<size_t> replay(std::span<char> buffer);
  void record(std::string_view data);
  bool has_grown() const { return count_ > keys_.size(); }
  void discard();

 private:
  bool keep(const platform::TarStream::Entry& entry, std::string_view piece, bool is_first, bool is_last);

  const Path folder_;
  platform::Fd lock_;
  core::Strings keys_;
  size_t count_ = 0;
  size_t replayed_ = 0;
  bool recording_ = false;
  platform::Fd reading_;
  platform::Fd writing_;
  platform::TarStream entries_;
};

// Deletes the spools in `folder` that no copy uses, and that have not changed for so long.
void remove_idle_spools(const Path& folder, std::chrono::hours age);

}  // namespace sparkd::agent
