#include "agent/runtime/docker/layer_filter.h"

#include <nlohmann/json.hpp>

#include "platform/crypto.h"

namespace sparkd::agent {
namespace {

constexpr uint64_t kMaxReadBytes = 1'048'576;
constexpr std::string_view kAlgorithm = "sha256:";

}  // namespace

LayerFilter::LayerFilter(const core::Strings& layers, size_t left_out, Sink sink) : sink_(std::move(sink)) {
  const auto end = layers.begin() + static_cast<ptrdiff_t>(std::min(left_out, layers.size()));
  std::string chain;
  for (auto layer = layers.begin(); layer != end && layer->starts_with(kAlgorithm); ++layer) {
    chain =
        chain.empty() ? *layer : std::string(kAlgorithm).append(platform::sha256_hex(chain.append(" ").append(*layer)));
    if (std::find(end, layers.end(), *layer) != layers.end()) continue;  // A later layer shares its file.
    chains_.push_back(chain);
    unwanted_.insert("blobs/sha256/" + layer->substr(kAlgorithm.size()));
  }
}

// Before Docker 25, a layer's folder is named by a hash of its description and of its chain.
bool LayerFilter::is_left_out(const std::string& description, const std::string& folder) const {
  const auto fields = nlohmann::ordered_json::parse(description, nullptr, false);
  if (!fields.is_object()) return false;
  std::map<std::string, std::string> sorted;
  for (const auto& [key, value] : fields.items()) {
    if (key != "id" && key != "os") sorted[key] = value.dump();
  }
  if (sorted.contains("parent")) sorted["parent"].insert(1, kAlgorithm);
  return std::ranges::any_of(chains_, [&](const std::string& chain) {
    sorted["layer_id"] = '"' + chain + '"';
    std::string text;
    for (const auto& [key, value] : sorted)
      text.append(text.empty() ? "{\"" : ",\"").append(key).append("\":").append(value);
    return platform::sha256_hex(text + "}") == folder;
  });
}

bool LayerFilter::pass(const platform::TarStream::Entry& entry, std::string_view piece, bool is_first, bool is_last) {
  if (entry.name.ends_with("/json") && entry.size <= kMaxReadBytes) {
    is_first ? content_.erase() : content_.append(piece);
    const std::string folder = entry.name.substr(0, entry.name.find('/'));
    if (is_last && is_left_out(content_.substr(0, entry.size), folder)) unwanted_.insert(folder + "/layer.tar");
  }
  return unwanted_.contains(entry.name) || sink_(piece);
}

bool LayerFilter::feed(std::string_view data) {
  return chains_.empty() ? sink_(data) : entries_.feed(data);
}

}  // namespace sparkd::agent
