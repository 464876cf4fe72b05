#include "core/reconcile/known_images.h"

namespace sparkd::core {
namespace {

constexpr int kMaxKnownImages = 32;

bool is_same_engine(const v1::KnownImage& a, const v1::KnownImage& b, bool by_name = false) {
  const size_t length = a.steps_key().size() / (by_name ? 2 : 1);
  return a.engine_package() == b.engine_package() && b.steps_key().starts_with(a.steps_key().substr(0, length)) &&
         (by_name ? a.name() == b.name() : a.identity() == b.identity() && a.engine_version() == b.engine_version());
}

}  // namespace

v1::KnownImage image_of(const v1::RankSpec& spec, const v1::RankReport* report) {
  std::string names;
  std::string steps;
  for (const v1::Step& step : spec.steps()) {
    names += step.name() + "\n";
    steps += step.digest() + step.text() + "\n";
  }
  v1::KnownImage image;
  image.set_name(spec.sandbox().image());
  image.set_engine_package(spec.engine_package());
  image.set_steps_key(fingerprint(names) + fingerprint(steps));
  if (report == nullptr) return image;
  image.set_identity(report->image().identity());
  image.set_engine_version(report->engine_version());
  return image;
}

const v1::KnownImage* find_known_image(const Cluster& cluster, const v1::KnownImage& wanted, bool by_name) {
  const v1::KnownImage* latest = nullptr;
  for (const auto& [id, view] : cluster.nodes) {
    for (const v1::KnownImage& it : view.node.images()) {
      if (is_same_engine(it, wanted, by_name) && (latest == nullptr || it.unix_ms() >= latest->unix_ms())) latest = &it;
    }
  }
  return latest;
}

// The engines' answers are records of their own, and push out only each other.
void remember_image(v1::Node& node, const v1::KnownImage& image) {
  auto& all = *node.mutable_images();
  all.erase(std::remove_if(all.begin(), all.end(), [&](const v1::KnownImage& it) { return is_same_engine(it, image); }),
            all.end());
  const auto is_alike = [&](const v1::KnownImage& it) { return it.has_answer() == image.has_answer(); };
  if (std::ranges::count_if(all, is_alike) >= kMaxKnownImages) all.erase(std::ranges::find_if(all, is_alike));
  *all.Add() = image;
}

}  // namespace sparkd::core
