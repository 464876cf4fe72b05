#pragma once

#include <string>
#include <string_view>

#include "core/text/text.h"
#include "sparkd/v1/model.pb.h"

// Masks secrets: the values of variables and flags with names such as HF_TOKEN and --api-key. Pure; any thread.
namespace sparkd::core {

inline constexpr const char* kMask = "***";

bool is_secret_variable(std::string_view name);

// Both overloads know where a secret stands in the command, so even a short one is masked and no flag is garbled.
v1::Launch masked(v1::Launch launch);
v1::Plan masked(v1::Plan plan);

// Masks secrets in free text, such as an engine's log.
class Masker {
 public:
  // Shorter values would turn up by chance, and so both garble the text and give themselves away.
  static constexpr size_t kMinSecretLength = 4;

  // Each line of a secret is masked by itself.
  explicit Masker(const Strings& secrets);
  explicit Masker(const v1::Plan& plan);
  Masker(const std::string& command, const google::protobuf::RepeatedPtrField<v1::Variable>& env);

  std::string operator()(std::string text) const;
  // Also masks a part of a secret that is left where a line is cut: at its ends, and beside an ellipsis.
  std::string line(std::string text) const;
  v1::Launch operator()(v1::Launch launch) const;
  v1::Fault operator()(v1::Fault fault) const;

 private:
  Strings secrets_;  // The longest secret comes first.
};

}  // namespace sparkd::core
