#include "daemon/handlers/tuned.h"

#include "core/model/tuned.h"

namespace sparkd::daemon {

Result<> add_tuned(Controller& controller, const std::vector<v1::Blob>& files) {
  for (const v1::Blob& file : files) TRY(core::check_tuned_file(file.name(), TRY(controller.blobs.get(file.digest()))));
  return controller.loop.call([&] { return controller.state.store().add_tuned(files); });
}

Result<> remove_tuned(Store& store, const std::vector<v1::Blob>& files) {
  const std::vector<v1::Blob> known = TRY(store.tuned());
  for (const v1::Blob& file : files) {
    if (std::ranges::count(known, file.name(), &v1::Blob::name) == 0) {
      return bad_input("there is no such tuned file", "`sparkd tuned list` shows their names", file.name());
    }
  }
  return store.remove_tuned(files);
}

}  // namespace sparkd::daemon
