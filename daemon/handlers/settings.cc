#include "core/gateway/alias.h"
#include "core/plan/images.h"
#include "core/text/url.h"
#include "daemon/handlers/handlers.h"

namespace sparkd::daemon {

Result<v1::ClusterSettings> configure(State& state, const v1::Setting& setting) {
  constexpr size_t kMaxUrlLength = 2000;
  v1::ClusterSettings settings = state.cluster().settings;
  const std::string& value = setting.value();
  if (setting.key() == "expose") {
    if (!core::has(core::Strings{"", "cluster", "lan"}, value))
      return bad_input(fmt::format("`{:.80}` is no default for expose", value), "give cluster or lan");
    settings.set_expose_lan(value == "lan");
  } else if (setting.key() == "hub_mirror") {
    const bool valid = !core::origin_of(value).empty() && value.size() <= kMaxUrlLength &&
                       core::printable(value) == value && value.find_first_of("@?# \t\n") == std::string::npos;
    if (!value.empty() && !valid)
      return bad_input("this is not an http or https URL without a user or a query", "give one like https://HOST",
                       "hub_mirror");
    settings.set_hub_mirror(value.substr(0, value.find_last_not_of('/') + 1));
  } else if (setting.key() == "cors_origins") {
    const core::Strings origins = TRY(at(setting.key(), core::parse_origins(value)));
    settings.mutable_cors_origins()->Assign(origins.begin(), origins.end());
  } else if (setting.key() == "vllm_image" || setting.key() == "llama_cpp_image") {
    if (!value.empty()) TRY(at(setting.key(), core::check_image_name(value)));
    const auto old = std::ranges::find(*settings.mutable_images(), setting.key(), &v1::Setting::key);
    *(old != settings.mutable_images()->end() ? &*old : settings.add_images()) = setting;
  } else {
    return bad_input(fmt::format("there is no setting `{:.80}`{}", setting.key(),
                                 core::did_you_mean(setting.key(), {"expose", "hub_mirror", "cors_origins",
                                                                    "vllm_image", "llama_cpp_image"})),
                     "`sparkd config` lists them");
  }
  TRY(state.configure(settings));
  state.record(core::EventType::kConfig, "", fmt::format("{} is {}", setting.key(), value.empty() ? "unset" : value),
               v1::Event::INFO);
  return settings;
}

}  // namespace sparkd::daemon
