#include "agent/runtime/control_dir.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "agent/runtime/build_scripts.h"
#include "agent/runtime/embedded_programs.h"
#include "agent/runtime/fast_start.h"
#include "agent/runtime/question.h"
#include "core/assets/asset.h"
#include "core/text/text.h"
#include "platform/archive.h"
#include "platform/clock.h"

namespace sparkd::agent {
namespace {

using namespace std::chrono_literals;

constexpr size_t kMaxProgressBytes = size_t{64} * 1024;

std::string field(const std::string& text) {
  return text + '\0';
}

template <typename Variables>
std::string fields_of(const Variables& variables) {
  std::string fields;
  for (const v1::Variable& it : variables) fields += field(field_of(it));
  return fields;
}

// Names come from the controller, but end up in paths that root writes to.
Result<> check_relative(const std::string& name, size_t max_parts) {
  if (core::split(name, '/').size() > max_parts || !core::is_safe_path(name))
    return fail(fmt::format("`{}` is not a usable file name", name), "rename it");
  return {};
}

std::string step_fields(int number, const v1::Step& step) {
  const bool among_mods = step.kind() == v1::Step::MOD || (step.kind() == v1::Step::COPY && step.text().empty());
  const char* kind = step.kind() == v1::Step::SCRIPT ? entry::kScriptStep
                     : step.kind() == v1::Step::MOD  ? entry::kModStep
                     : among_mods                    ? entry::kFilesStep
                                                     : entry::kCopyStep;
  return field(std::to_string(number)) + field(kind) + field(label_of(step)) + field(std::to_string(step.timeout_s())) +
         field(among_mods ? step.name() : step.text());
}

v1::Parking parking_of(v1::Parking::State state, uint64_t kibibytes) {
  v1::Parking parking;
  parking.set_state(state);
  parking.set_memory_bytes(kibibytes * 1024);
  return parking;
}

}  // namespace

std::string label_of(const v1::Step& step) {
  if (step.kind() == v1::Step::MOD) return "applying mod " + step.name();
  return (step.kind() == v1::Step::COPY ? "copying " : "running ") + step.name();
}

std::string field_of(const v1::Variable& variable) {
  return (variable.expand() ? entry::kExpandedTag : entry::kLiteralTag) + variable.name() + "=" + variable.value();
}

Result<> ControlDir::pack(const std::string& attempt, const v1::RankSpec& spec,
                          const std::vector<v1::Variable>& variables, const std::optional<std::set<int>>& only,
                          const FetchBlob& fetch) const {
  TRY(platform::remove_tree(folder_));
  TRY(platform::make_folder(folder_, 0755));
  for (const v1::Blob& file : spec.files()) {
    TRY(check_relative(file.name(), 4));
    TRY(platform::make_folder((folder_ / file.name()).parent_path(), 0755));
    TRY(platform::write_file(folder_ / file.name(), TRY(fetch(file.digest())), 0644));
  }
  std::string steps;
  for (int number = 0; number < spec.steps_size(); ++number) {
    if (only && !only->contains(number)) continue;
    const v1::Step& step = spec.steps(number);
    steps += step_fields(number, step);
    if (step.kind() == v1::Step::SCRIPT) continue;
    TRY(check_relative(step.name(), 1));
    const std::string archive = TRY(fetch(step.digest()));
    TRY(platform::write_tree(TRY(platform::unpack(archive)),
                             folder_ / entry::kStepFilesFolder / std::to_string(number)));
  }
  TRY(platform::write_file(folder_ / entry::kStepsFile, steps, 0644));
  if (!steps.empty()) TRY(platform::write_file(folder_ / entry::kHoldFile, ""));
  TRY(platform::write_file(folder_ / entry::kEnvFile, fields_of(variables) + fields_of(spec.env()), 0644));
  TRY(platform::write_file(folder_ / entry::kStepEnvFile, fields_of(spec.step_env()), 0644));
  if (spec.forgiving()) TRY(platform::write_file(folder_ / entry::kForgivingFile, ""));
  TRY(platform::write_file(entrypoint(), entry_program(), 0755));
  // A container that 0.1.0 has created starts with this script, and is still reused.
  TRY(platform::write_file(folder_ / "entry.sh", R"(exec "$SPARKD_DIR/entry")", 0644));
  TRY(platform::write_file(folder_ / "nccl-probe", nccl_probe_program(), 0755));
  std::string inspections = field(script_for_needs(spec));
  if (!spec.engine_package().empty()) {
    TRY(write_fast_start_scripts(folder_));
    inspections += field(script_for_version(spec));
  }
  TRY(platform::write_file(folder_ / entry::kInspectFile, inspections, 0644));
  TRY(write_script_for_flags(folder_));
  if (core::builds_image(spec)) TRY(write_build_scripts(folder_));
  if (spec.finite()) TRY(platform::make_folder(output_folder(), 0755));
  // The newline claims the disk block that the entrypoint will write to.
  TRY(platform::write_file(progress_file(), "\n"));
  if (::mkfifo(release_pipe().c_str(), 0600) != 0)
    return platform::system_failure("make a pipe", release_pipe().native());
  TRY(platform::write_file(folder_ / "packed", std::to_string(platform::unix_ns())));
  return platform::write_file(folder_ / "attempt", attempt);
}

Result<> ControlDir::ensure_entrypoint() const {
  if (attempt().empty() || platform::exists(entrypoint())) return {};
  return platform::write_file_durably(entrypoint(), entry_program(), 0755);
}

Result<> ControlDir::allow_steps() const {
  return platform::remove_tree(folder_ / entry::kHoldFile);
}

std::string ControlDir::attempt() const {
  return platform::read_attribute(folder_ / "attempt");
}

int64_t ControlDir::packed_unix_ns() const {
  return core::to_integer(platform::read_attribute(folder_ / "packed")).value_or(0);
}

Progress ControlDir::progress() const {
  Progress progress;
  for (const std::string& line :
       core::split(platform::read_file(progress_file(), kMaxProgressBytes).value_or(""), '\n')) {
    const auto number = static_cast<int>(core::to_integer(line.substr(line.find(' ') + 1)).value_or(-1));
    const std::string event = line.substr(0, line.find(' '));
    if (event == entry::kStarted) progress.started = true;
    if (event == entry::kStepBegan) progress.step = number;
    if (event == entry::kStepLeftProcess) progress.resident.insert(number);
    if (event == entry::kStepForgiven) progress.forgiven = number;
    if (event == entry::kEngineFound) progress.engine_version = core::printable(line.substr(line.find(' ') + 1, 64));
    if (event == entry::kNeedUnmet) progress.unmet_needs.push_back(line.substr(line.find(' ') + 1));
    if (event == entry::kPrepared) progress.prepared = true;
    if (event == entry::kParking) progress.parking.emplace();
    if (event == entry::kParked) progress.parking = parking_of(v1::Parking::PARKED, std::max(number, 0));
    if (event == entry::kUnparked) progress.parking = parking_of(v1::Parking::ENDED, 0);
    if (event == entry::kReleased) progress.released = true;
    if (event == entry::kPostStepBegan) progress.post_step = number;
    if (event == entry::kPostStepsEnded) progress.post_status = number;
  }
  if (progress.prepared && !progress.forgiven) progress.step.reset();
  return progress;
}

bool ControlDir::await(const std::function<bool(const Progress&)>& done, const std::stop_token& stop) const {
  const platform::Fd watch = platform::watch_changes(progress_file());
  while (!done(progress())) {
    if (platform::wait_readable(watch.get(), stop, watch ? 1000ms : 20ms) == platform::Wake::kStopped) return false;
    platform::drain_changes(watch);
  }
  return true;
}

// Like the release, this has a prelude, so that both commands pass through as many shells and get the same variables.
void ControlDir::park(const v1::Release& release, const std::stop_token& stop) const {
  (void)write_fast_start_settings(folder_, attempt(), release.preload());  // Without them, the parking fails.
  std::string fields = field(entry::kPark) + field(entry::kCommandTag + std::string(kParkCommand)) +
                       fields_of(release.env()) + field({entry::kPreludeTag, ':'});
  for (const std::string& line : release.preload().exports()) fields += field(entry::kPreludeTag + line);
  deliver(fields, [](const Progress& now) { return now.parking || now.released; }, stop);
}

bool ControlDir::release(const v1::Release& release, const std::stop_token& stop) const {
  std::string fields = field(entry::kCommandTag + release.command()) + fields_of(release.env());
  if (!release.cached_command().empty()) fields += field(entry::kCachedCommandTag + release.cached_command());
  for (const std::string& line : release.prelude()) fields += field(entry::kPreludeTag + line);
  if (release.has_preload() && write_fast_start_settings(folder_, attempt(), release.preload()))
    fields += field(entry::kPreludeTag + std::string(kHookLine));
  for (const v1::Step& step : release.after())
    fields += field(fmt::format("{}{} {}:{}", entry::kPostStepTag, step.timeout_s(), label_of(step), step.text()));
  return deliver(fields, &Progress::released, stop);
}

bool ControlDir::begin_post_steps(const std::stop_token& stop) const {
  return deliver(field(entry::kRunPostSteps), [](const Progress& now) { return now.post_step.has_value(); }, stop);
}

bool ControlDir::deliver(const std::string& fields, const std::function<bool(const Progress&)>& taken,
                         const std::stop_token& stop) const {
  const std::string message = field("") + field(entry::kBegin) + fields + field(entry::kEnd);
  // Opening fails while the entrypoint is not reading: it is about to, or it has died and the watch will say so. The
  // lock keeps the release out of the midst of an earlier message.
  const auto send = [&] {
    const platform::Fd pipe(::open(release_pipe().c_str(), O_WRONLY | O_NONBLOCK | O_CLOEXEC));
    return pipe && ::flock(pipe.get(), LOCK_EX | LOCK_NB) == 0 && ::fcntl(pipe.get(), F_SETFL, 0) == 0 &&
           platform::write_all(pipe.get(), message);
  };
  while (!taken(progress())) {
    if (send()) return await(taken, stop);
    if (!platform::pause(stop, 2ms)) return false;
  }
  return true;
}

}  // namespace sparkd::agent
