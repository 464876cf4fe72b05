#include "core/model/tuned.h"
#include "daemon/handlers/handlers.h"

namespace sparkd::daemon {

Result<> add_tuned(const ControlHandle& control, const platform::BlobStore& blobs, const v1::TunedFiles& request) {
  const std::vector<v1::Blob> files(request.files().begin(), request.files().end());
  for (const v1::Blob& file : files) TRY(core::check_tuned_file(file.name(), TRY(blobs.get(file.digest()))));
  TRY(control.call([&](State& state) { return state.store().add_tuned(files); }));
  control.record(core::EventType::kTuned, "added " + core::count_of(files.size(), "tuned file"));
  return {};
}

Result<v1::TunedFiles> list_tuned(State& state) {
  v1::TunedFiles list;
  for (const v1::Blob& file : TRY(state.store().tuned())) *list.add_files() = file;
  return list;
}

Result<> remove_tuned(State& state, const v1::TunedFiles& request) {
  const std::vector<v1::Blob> files(request.files().begin(), request.files().end());
  const std::vector<v1::Blob> known = TRY(state.store().tuned());
  for (const v1::Blob& file : files) {
    if (std::ranges::count(known, file.name(), &v1::Blob::name) == 0) {
      return bad_input("there is no such tuned file", "`sparkd tuned list` shows their names", file.name());
    }
  }
  TRY(state.store().remove_tuned(files));
  state.record(core::EventType::kTuned, "", "removed " + core::count_of(files.size(), "tuned file"), v1::Event::INFO);
  return {};
}

}  // namespace sparkd::daemon
