#pragma once

#include <optional>
#include <string_view>

#include "core/text/text.h"
#include "platform/files.h"
#include "sparkd/v1/model.pb.h"

// Small helpers for samples. Any thread may call them.
namespace sparkd::agent {

using Amounts = google::protobuf::RepeatedPtrField<v1::Amount>;

inline void add_amount(Amounts& amounts, std::string_view name, double value) {
  v1::Amount& amount = *amounts.Add();
  amount.set_name(core::printable(name));
  amount.set_value(value);
}

// Returns nothing if the file is missing, unreadable, or says something like "N/A".
inline std::optional<int64_t> read_integer(const Path& file) {
  return core::to_integer(platform::read_attribute(file));
}

}  // namespace sparkd::agent
