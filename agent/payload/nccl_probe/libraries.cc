#include "agent/payload/nccl_probe/libraries.h"

#include <dlfcn.h>
#include <glob.h>
#include <unistd.h>

#include <climits>
#include <cstdlib>
#include <cstring>
#include <initializer_list>

namespace nccl_probe {
namespace {

using PathText = std::array<char, PATH_MAX>;

template <typename... Values>
PathText path_of(const char* format, Values... values) {
  PathText path{};
  if (std::snprintf(path.data(), path.size(), format, values...) < 0) path = {};
  return path;
}

// Returns the folder of the first Python on the PATH.
PathText python_folder() {
  for (const char* rest = std::getenv("PATH"); rest != nullptr && *rest != '\0';) {
    const size_t length = std::strcspn(rest, ":");
    const PathText folder = path_of("%.*s", static_cast<int>(length), rest);
    if (::access(path_of("%s/python3", folder.data()).data(), X_OK) == 0) return folder;
    rest += length + (rest[length] == ':' ? 1 : 0);
  }
  return path_of("%s", "/usr/bin");
}

// Loads the matching library whose name comes last, which is the newest.
void* open_match(const PathText& pattern) {
  glob_t found{};
  void* library = nullptr;
  if (::glob(pattern.data(), 0, nullptr, &found) == 0) {
    for (size_t left = found.gl_pathc; left > 0 && library == nullptr; --left)
      library = ::dlopen(found.gl_pathv[left - 1], RTLD_NOW);
  }
  ::globfree(&found);
  return library;
}

void* open_library(const char* symbol, const char* named, const char* in_wheel,
                   std::initializer_list<const char*> in_system) {
  if (::dlsym(RTLD_DEFAULT, symbol) != nullptr) return ::dlopen(nullptr, RTLD_NOW);
  if (named != nullptr && *named != '\0') return ::dlopen(named, RTLD_NOW);
  const PathText python = python_folder();
  for (const char* prefix : {"..", "../local"}) {
    if (void* library = open_match(path_of("%s/%s/lib/python3*/*-packages/nvidia/%s", python.data(), prefix, in_wheel)))
      return library;
  }
  for (const char* name : in_system) {
    if (void* library = *name == '/' ? open_match(path_of("%s", name)) : ::dlopen(name, RTLD_NOW)) return library;
  }
  return nullptr;
}

template <typename... Signatures>
Outcome bind(const char* what, void* library, Function<Signatures>&... functions) {
  if (library == nullptr) return outcome(Verdict::kCannotRun, "the image has no %s that can be loaded", what);
  const char* missing = nullptr;
  const auto find = [&]<typename Signature>(Function<Signature>& function) {
    function.call = reinterpret_cast<Signature*>(::dlsym(library, function.symbol));
    if (function.call == nullptr) missing = function.symbol;
  };
  (find(functions), ...);
  return missing == nullptr ? Outcome() : outcome(Verdict::kCannotRun, "the image's %s lacks %s", what, missing);
}

}  // namespace

Outcome load_libraries(Api& api, int& version) {
  void* nccl =
      open_library(api.version.symbol, std::getenv("VLLM_NCCL_SO_PATH"), "nccl/lib/libnccl.so.2", {"libnccl.so.2"});
  const Outcome bound =
      bind("libnccl.so.2", nccl, api.version, api.nccl_error, api.unique_id, api.init, api.all_reduce, api.async_error);
  if (!bound.passed()) return bound;
  api.version.call(&version);
  void* cuda = open_library(api.set_device.symbol, nullptr, "cu*/lib/libcudart.so.*",
                            {"libcudart.so.13", "libcudart.so.12", "/usr/local/cuda/lib64/libcudart.so.*"});
  return bind("libcudart.so", cuda, api.cuda_error, api.set_device, api.allocate, api.fill, api.copy, api.make_stream,
              api.query);
}

}  // namespace nccl_probe
