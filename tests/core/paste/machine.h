#pragma once

#include "core/paste/paste.h"
#include "tests/support/plans.h"

namespace sparkd::test {

// A machine with files and variables, on which something is pasted. Its current folder is /p.
struct PastingMachine {
  Result<core::Pasted> read(const std::string& text, const std::string& part = "",
                            core::Parts parts = core::Parts::kOne) const {
    v1::Document document;
    document.set_source(name);
    document.set_text(text);
    const core::Surroundings around{variables, "/p", "/p/" + name, [this](const std::string& path) {
                                      return files.contains(path) ? std::optional(files.at(path)) : std::nullopt;
                                    }};
    std::optional<core::Pasted> pasted = TRY(core::read_pasted(document, around, part, parts));
    if (!pasted) return fail("it is taken for a recipe");
    return *std::move(pasted);
  }

  Request request(const std::string& text, const std::string& part = "") const {
    return Request(must(read(text, part)).recipes.at(0).document.text());
  }
  v1::Launch launch(const std::string& text) const { return request(text).launch(); }
  std::string command(const std::string& text) const { return launch(text).command(); }
  std::string warnings(const std::string& text) const { return core::join(must(read(text)).warnings, "\n"); }
  std::string error(const std::string& text) const { return error_of(read(text)); }

  // A value that the rank still fills in stands in angle brackets.
  core::Values env(const std::string& text) const {
    core::Values all;
    const v1::Launch resolved = launch(text);
    for (const v1::Variable& it : resolved.env()) all[it.name()] = it.expand() ? "<" + it.value() + ">" : it.value();
    return all;
  }

  core::Strings mounts(const std::string& text) const {
    core::Strings all;
    const v1::Launch resolved = launch(text);
    for (const v1::Mount& it : resolved.sandbox().mounts())
      all.push_back(it.source() + ":" + it.target() + (it.read_only() ? ":ro" : ""));
    return all;
  }

  std::string name = "f";
  core::Values variables{{"HOME", "/home/u"}};
  core::Values files;
};

}  // namespace sparkd::test
