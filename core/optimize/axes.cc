#include "core/optimize/axes.h"

#include "core/plan/amend.h"
#include "core/plan/changes.h"

namespace sparkd::core {
namespace {

std::vector<v1::Setting> settings_from(const Strings& words) {
  std::vector<v1::Setting> settings;
  for (const std::string& word : words) {
    v1::Setting& setting = settings.emplace_back();
    setting.set_key(word.substr(0, word.find('=')));
    setting.set_value(word.substr(word.find('=') + 1));
  }
  return settings;
}

v1::Axis::Direction direction_from(const std::string& words) {
  v1::Axis::Direction direction;
  direction.set_always(has(words_of(words), "always"));
  for (int symptom = v1::Symptom_MIN; symptom <= v1::Symptom_MAX; ++symptom) {
    if (has(words_of(words), lower(v1::Symptom_Name(symptom)))) direction.add_symptoms(v1::Symptom(symptom));
  }
  return direction;
}

// Returns the lever's values in rising order with the present one, as far as the search could move and gain by it.
Strings ladder_of(const Lever& lever, const std::string& present, double enough) {
  const double now = to_number(present).value_or(0);
  Strings below;
  Strings above;
  double reached = now;
  for (const std::string& value : words_of(lever.values)) {
    const double number = to_number(value).value_or(0);
    if (number < now && number < enough && !lever.down.empty()) below.push_back(value);
    if (number <= now || reached >= enough || lever.up.empty()) continue;
    above.push_back(value);
    reached = number;
  }
  below.push_back(present);
  below.insert(below.end(), above.begin(), above.end());
  return below;
}

class AxisChooser {
 public:
  AxisChooser(const Deployed& deployed, const ResolveWith& resolve_with, Resolved present)
      : deployed_(deployed), resolve_with_(resolve_with), present_(std::move(present)) {}

  std::string name_of_setting(const std::string& key) const {
    const std::string name = setting_of(key, deployed_.engine.traits.options);
    return name == "replicas" ? "sparkd.replicas" : name;
  }

  Result<> keep(const std::string& key, const std::vector<Lever>& levers) {
    Strings known = deployed_.engine.traits.options.keys();
    known.emplace_back("sparkd.replicas");
    for (const Lever& lever : levers) known.push_back(lever.key);
    const std::string name = name_of_setting(key);
    if (!has(known, name))
      return bad_input(
          fmt::format("{} has no setting `{}`{}", deployed_.engine.traits.display_name, key, did_you_mean(name, known)),
          "--dry-run lists the settings that would be tried", "--keep");
    kept_.push_back(name);
    return {};
  }

  // The owner's values take the place of the table's for the same key.
  Result<v1::Axis> own_axis(const std::string& key, const Strings& values) {
    const std::string name = name_of_setting(key);
    if (has(kept_, name))
      return bad_input(fmt::format("`{}` is given to --keep too, or in two spellings", key), "leave one out", "--try");
    if (has(words_of("port host sparkd.expose sparkd.on_demand sparkd.idle_timeout_s sparkd.max_restarts"), name))
      return bad_input(fmt::format("`{}` makes no difference to a trial", key), "change it with `sparkd set`", "--try");
    kept_.push_back(name);
    v1::Axis axis;
    axis.set_key(key);
    axis.set_asked(true);
    axis.add_choices()->set_label(present_value(name));
    for (const std::string& value : values) {
      const std::string word = fmt::format("{}={}", name == "sparkd.replicas" ? name : key, value);
      if (std::ranges::count(axis.choices(), value, &v1::Axis::Choice::label) > 0 && !value.empty()) continue;
      Result<bool> added = add_choice(axis, value, settings_from({word}));
      if (added) continue;
      added.error().place = "--try " + word;
      return Failure(added.error());
    }
    if (axis.choices_size() > 1) return axis;
    return bad_input(fmt::format("no value of `{}` changes how the engine is started", key),
                     "give one that the deployment does not have", "--try");
  }

  std::optional<v1::Axis> table_axis(const Lever& lever) {
    if (has(kept_, lever.key) || (lever.applies != nullptr && !lever.applies(deployed_))) return std::nullopt;
    std::string present = lever.present != nullptr ? lever.present(deployed_) : deployed_.value(lever.key);
    if (present.empty()) present = lever.usual;
    v1::Axis axis;
    axis.set_key(lever.key);
    axis.set_ordered(!lever.up.empty() || !lever.down.empty());
    if (axis.ordered() && !to_number(present)) return std::nullopt;
    *axis.mutable_up() = direction_from(lever.up);
    *axis.mutable_down() = direction_from(lever.down);
    Strings values = words_of(lever.values);
    std::erase_if(values, [&](const std::string& it) { return lower(it) == lower(present); });
    values.insert(values.begin(), present);
    if (axis.ordered())
      values = ladder_of(lever, present,
                         lever.enough != nullptr ? lever.enough(deployed_) : std::numeric_limits<double>::max());
    const std::string expected = lever.expected != nullptr ? lever.expected(deployed_) : "";
    bool is_above = false;
    for (const std::string& value : values) {
      if (value == present) {
        axis.set_present(axis.choices_size());
        axis.set_expected(axis.choices_size());
        axis.add_choices()->set_label(present);
        is_above = true;
        continue;
      }
      const std::vector<v1::Setting> settings = settings_from(
          lever.settings != nullptr ? lever.settings(deployed_, value) : Strings{lever.key + "=" + value});
      const bool is_kept = std::ranges::any_of(settings, [&](const v1::Setting& it) { return has(kept_, it.key()); });
      if (is_kept || settings.empty() || !add_choice(axis, value, settings).value_or(false)) continue;
      if (is_above && value == expected) axis.set_expected(axis.choices_size() - 1);
    }
    return axis.choices_size() > 1 ? std::optional(axis) : std::nullopt;
  }

 private:
  std::string present_value(const std::string& name) const {
    for (const v1::Variable& it : deployed_.launch.env()) {
      if (name == "env." + it.name() && !it.secret()) return it.value();
    }
    return name == "sparkd.replicas" ? std::to_string(deployed_.replicas)
           : name == "model"         ? deployed_.launch.model()
                                     : deployed_.value(name);
  }

  // Returns false for settings that the deployment has already.
  Result<bool> add_choice(v1::Axis& axis, const std::string& label, const std::vector<v1::Setting>& settings) const {
    const Resolved changed = TRY(resolve_with_(settings));
    for (const auto& [key, why] : changed.unused_overrides) {
      if (!present_.unused_overrides.contains(key))
        return bad_input(fmt::format("it has no effect: {}", replace_all(why, "; put engine flags after `--`", "")),
                         fmt::format("write {{{}}} in the recipe's command, or try env.NAME for a variable", key));
    }
    if (changed.replicas == present_.replicas && describe_changes(present_.launch, changed.launch).empty())
      return false;
    v1::Axis::Choice& choice = *axis.add_choices();
    choice.set_label(label);
    choice.mutable_settings()->Assign(settings.begin(), settings.end());
    return true;
  }

  const Deployed& deployed_;
  const ResolveWith& resolve_with_;
  const Resolved present_;
  Strings kept_;
};

}  // namespace

Result<std::vector<v1::Axis>> choose_axes(const Deployed& deployed, const v1::Optimization::Request& request,
                                          const OwnValues& own, const ResolveWith& resolve_with) {
  AxisChooser chooser(deployed, resolve_with, TRY(resolve_with({})));
  const std::vector<Lever> levers = levers_of(deployed.engine);
  for (const std::string& key : request.keeps()) TRY(chooser.keep(key, levers));
  std::vector<v1::Axis> axes;
  for (const auto& [key, values] : own) axes.push_back(TRY(chooser.own_axis(key, values)));
  const Lever::Use use = request.objective() == v1::Optimization::START ? Lever::Use::kStart : Lever::Use::kServing;
  // A launcher's script may refuse the engine's flags, or ignore them.
  for (const Lever& lever : deployed.command.recognised() ? levers : std::vector<Lever>()) {
    if (lever.use != use || (lever.lossy && !request.lossy())) continue;
    if (std::optional<v1::Axis> axis = chooser.table_axis(lever)) axes.push_back(*std::move(axis));
  }
  return axes;
}

}  // namespace sparkd::core
