#include "agent/runtime/docker/layer_filter.h"

#include <re2/re2.h>
#include <nlohmann/json.hpp>

#include "platform/crypto.h"

namespace sparkd::agent {
namespace {

constexpr size_t kBlock = 512;
constexpr uint64_t kMaxReadBytes = 1'048'576;
constexpr std::string_view kAlgorithm = "sha256:";

// A tar header gives the size in octal, or else in base 256 after a first byte with its top bit set.
uint64_t size_in(std::string_view header) {
  const std::string field(header.substr(124, 12));
  if (field[0] < '\x80') return std::strtoull(field.c_str(), nullptr, 8);
  uint64_t size = 0;
  for (const unsigned byte : field.substr(4)) size = (size << 8U) | byte;
  return size;
}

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

bool LayerFilter::begin_entry() {
  constexpr size_t kTypeAt = 156;
  const std::string_view header = std::string_view(held_).substr(header_at_);
  name_ = header.substr(0, std::min<size_t>(header.find('\0'), 100));
  size_ = std::exchange(next_size_, std::nullopt).value_or(size_in(header));
  left_ = (size_ + kBlock - 1) / kBlock * kBlock;
  content_.clear();
  const bool small = size_ <= kMaxReadBytes;
  mode_ = header[kTypeAt] == 'x' && small     ? Mode::kExtension
          : unwanted_.contains(name_)         ? Mode::kDrop
          : name_.ends_with("/json") && small ? Mode::kRead
                                              : Mode::kPass;
  if (mode_ == Mode::kExtension) return true;
  header_at_ = 0;
  const std::string headers = std::exchange(held_, {});
  return mode_ == Mode::kDrop || sink_(headers);
}

void LayerFilter::end_entry() {
  static const RE2 size_record(R"((?m)^\d+ size=(\d+)$)", RE2::Latin1);
  if (mode_ == Mode::kExtension) {
    if (uint64_t size = 0; RE2::PartialMatch(content_, size_record, &size)) next_size_ = size;
    header_at_ = held_.append(content_).size();
  } else if (const std::string folder = name_.substr(0, name_.find('/'));
             mode_ == Mode::kRead && is_left_out(content_.substr(0, size_), folder)) {
    unwanted_.insert(folder + "/layer.tar");
  }
}

bool LayerFilter::feed(std::string_view data) {
  if (chains_.empty()) return sink_(data);
  while (!data.empty()) {
    const bool in_header = left_ == 0;
    const std::string_view piece = data.substr(0, in_header ? header_at_ + kBlock - held_.size() : left_);
    data.remove_prefix(piece.size());
    if (in_header) {
      if (held_.append(piece).size() < header_at_ + kBlock) continue;
      if (!begin_entry()) return false;
    } else {
      left_ -= piece.size();
      if (mode_ >= Mode::kRead) content_ += piece;
      if ((mode_ == Mode::kPass || mode_ == Mode::kRead) && !sink_(piece)) return false;
    }
    if (left_ == 0) end_entry();
  }
  return true;
}

}  // namespace sparkd::agent
