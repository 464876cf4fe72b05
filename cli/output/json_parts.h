#pragma once

#include <string>

#include "cli/output/terminal.h"
#include "core/report/json.h"

// Helpers for the files that print JSON. Main thread only.
namespace sparkd::cli {

using core::fault_json;
using core::Json;
using core::list_of;
using core::or_null;

inline void write(const core::Json& json, int indent = 2) {
  print_bytes(core::dump(json, indent) + "\n");
}

inline core::Json text_or_null(const std::string& text) {
  return core::or_null(!text.empty(), text);
}

inline core::Json blob_json(const v1::Blob& blob) {
  return {{"name", blob.name()}, {"sha256", blob.digest()}};
}

}  // namespace sparkd::cli
