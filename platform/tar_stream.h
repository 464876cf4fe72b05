#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace sparkd::platform {

// Divides a tar archive into its entries as it passes, and changes no byte of them. Use it from one thread.
class TarStream {
 public:
  struct Entry {
    std::string name;  // At most its first 100 bytes. The blocks that end the archive have none.
    uint64_t size = 0;
  };
  // Gets each entry in pieces: its headers, and then its content with the padding. False ends the feeding.
  using Reader = std::function<bool(const Entry&, std::string_view piece, bool is_first, bool is_last)>;

  explicit TarStream(Reader reader) : reader_(std::move(reader)) {}

  // Returns false once the reader has refused.
  bool feed(std::string_view data);

 private:
  bool begin_entry();
  void end_extension();

  const Reader reader_;
  Entry entry_;
  std::string held_;  // A header in the making, after any extended one.
  size_t header_at_ = 0;
  uint64_t left_ = 0;  // The entry's unread bytes, with its padding.
  bool in_extension_ = false;
  std::optional<uint64_t> next_size_;
};

}  // namespace sparkd::platform
