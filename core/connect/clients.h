#pragma once

#include <map>

#include "core/connect/merge.h"
#include "core/text/text.h"

// The settings with which each client uses a model of the gateway. Pure; any thread.
namespace sparkd::core {

struct Connection {
  std::string url;  // Without /v1.
  std::string key;
  std::string model;
  uint64_t context_tokens = 0;  // 0 is unknown.
  Strings capabilities;
};

// Settings that belong in one of the client's files.
struct ClientFile {
  std::string name;
  FileFormat format = FileFormat::kJson;
  Json settings;
  std::string folder = "~";     // It begins with ~ or with a dot.
  std::string folder_variable;  // Names another folder, if it is set.
  std::string other_name;       // The client reads this file too, which is taken if it exists.
  std::string overrides;        // A regular expression that captures a setting of the user's which beats ours.
};

struct ClientSetup {
  // Stands in `command` for a private file that holds the settings of the last of `files`.
  static constexpr const char* kFile = "FILE";

  std::vector<ClientFile> files;
  // These three start the client without its own files. No key is in the command, which any user can read.
  Strings command;
  Strings usual_arguments;  // For a user who gives none.
  std::map<std::string, std::string> variables;
  bool needs_only_variables = false;
  bool needs_tools = true;
  std::string advice;
};

const Strings& client_names();
Result<ClientSetup> set_up_client(const std::string& client, const Connection& connection);

}  // namespace sparkd::core
