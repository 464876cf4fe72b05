#pragma once

#include <string_view>

#include "platform/files.h"

// The daemons' state folders, and how a client on the same machine finds them. A role is "controller" or "agent". Any
// thread.
namespace sparkd::platform {

inline constexpr const char* kSystemRoot = "/var/lib/sparkd";
inline constexpr const char* kSocketFile = "sparkd.sock";
// These files are in a controller's folder.
inline constexpr const char* kDatabaseFile = "sparkd.db";
inline constexpr const char* kAuthorityFile = "ca.crt";
inline constexpr const char* kAuthorityKeyFile = "ca.key";
inline constexpr const char* kWebTokenFile = "http-token";
// This file in an enrolled agent's folder holds the controller's address, and all may read it.
inline constexpr const char* kHeadFile = "head";

// These return the folder `sparkd` in $XDG_STATE_HOME, $XDG_CONFIG_HOME and $XDG_CACHE_HOME.
Path user_state_root();
Path user_config_root();
Path user_cache_root();
// Returns a folder under /var/lib/sparkd for root, and under the user's own root for anyone else.
Path default_state_folder(std::string_view role);
// Leaves a pointer in the user's root, so that clients find a daemon that was given a folder of its own.
void remember_state_folder(std::string_view role, const Path& folder);
// Returns the folders that may hold a role's state, likeliest first.
std::vector<Path> known_state_folders(std::string_view role);
// Returns the folder of the one-node cluster that `sparkd run` starts by itself.
Path local_cluster_folder();

// Returns the folder of the recipes and mods that come with sparkd: share/sparkd, or else the checkout that built it.
Path shipped_folder();

}  // namespace sparkd::platform
