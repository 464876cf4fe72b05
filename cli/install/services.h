#pragma once

#include <map>
#include <string>

#include "core/text/text.h"
#include "platform/process.h"

// Manages the machine's own controller and agent, as systemd's units where it has them and otherwise as background
// processes. Changing them needs root. A role is "controller" or "agent". Main thread only.
namespace sparkd::cli {

Path service_folder(const std::string& role);
// The settings file has NAME=VALUE lines, as systemd's EnvironmentFile does. SPARKD_OPTIONS holds the role's options.
Path settings_file(const std::string& role);
inline bool is_configured(const std::string& role) {
  return platform::exists(settings_file(role));
}

using ServiceSettings = std::map<std::string, std::string>;
ServiceSettings parse_settings(const std::string& text);
// Returns the text with these values set, and all else as it was.
std::string with_settings(const std::string& text, ServiceSettings changes);
// Returns the options with this value for the flag, and the others as they were.
std::string with_option(const std::string& options, const std::string& flag, const std::string& value);
Result<ServiceSettings> read_settings(const std::string& role);
Result<> change_settings(const std::string& role, const ServiceSettings& changes);

// Makes the controller's user if it is missing, and gives it the state folder.
Result<> chown_controller_folder();

bool has_units();
// Both functions return once they are done. Neither touches an engine.
Result<> start_service(const std::string& role);
Result<> stop_service(const std::string& role);

}  // namespace sparkd::cli
