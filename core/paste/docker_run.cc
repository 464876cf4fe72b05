#include "core/paste/docker_run.h"

#include "core/recipe/encoding.h"

namespace sparkd::core {
namespace {

constexpr const char* kDockerSwitches =
    "detach disable-content-trust init interactive no-healthcheck oom-kill-disable privileged publish-all quiet "
    "read-only replace rm sig-proxy tty use-api-socket";
constexpr const char* kDockerOptions =
    "add-host annotation attach blkio-weight blkio-weight-device cap-add cap-drop cgroup-parent cgroupns cidfile "
    "cpu-count cpu-percent cpu-period cpu-quota cpu-rt-period cpu-rt-runtime cpu-shares cpus cpuset-cpus cpuset-mems "
    "detach-keys device device-cgroup-rule device-read-bps device-read-iops device-write-bps device-write-iops dns "
    "dns-opt dns-option dns-search domainname entrypoint env env-file expose gpus group-add health-cmd health-interval "
    "health-retries health-start-interval health-start-period health-timeout hostname ip ip6 ipc isolation "
    "kernel-memory label label-file link link-local-ip log-driver log-opt mac-address memory memory-reservation "
    "memory-swap memory-swappiness mount name net net-alias network network-alias oom-score-adj pid pids-limit "
    "platform "
    "publish pull restart runtime security-opt shm-size stop-signal stop-timeout storage-opt sysctl tmpfs ulimit user "
    "userns uts volume volume-driver volumes-from workdir";
constexpr const char* kDockerLetters =
    "a=attach c=cpu-shares d=detach e=env h=hostname i=interactive l=label m=memory p=publish P=publish-all q=quiet "
    "t=tty u=user v=volume w=workdir";

// Reads the flags in the word at `at`, and the word after it if that is a value.
Result<> take_docker_flags(const Strings& words, size_t& at, std::vector<Container::Option>& flags) {
  const std::string& word = words[at];
  const bool is_long = word.starts_with("--");
  for (std::string rest = word.substr(is_long ? 2 : 1); !rest.empty();) {
    std::string name = is_long ? rest.substr(0, rest.find('=')) : rest.substr(0, 1);
    rest.erase(0, name.size());
    const std::string written = (is_long ? "--" : "-") + name;
    for (const std::string& pair : is_long ? Strings() : words_of(kDockerLetters)) {
      if (name == pair.substr(0, 1)) name = pair.substr(2);
    }
    const bool is_switch = has(words_of(kDockerSwitches), name);
    if (!is_switch && !has(words_of(kDockerOptions), name)) {
      return bad_input(fmt::format("`docker run` has no flag {}{}", printable(written),
                                   is_long ? did_you_mean(name, words_of(kDockerOptions)) : ""),
                       "the engine's flags go after the image, and sparkd's before `docker`");
    }
    if (is_switch && !rest.starts_with('=')) {
      flags.push_back({name, "true", written});
      continue;
    }
    if (rest.empty() && at + 1 == words.size()) return bad_input(written + " needs a value", "give one after it");
    flags.push_back({name, rest.empty() ? words[++at] : rest.substr(rest.starts_with('=') ? 1 : 0), written});
    break;
  }
  return {};
}

void add_mount_option(const std::string& text, const std::string& folder, Container& container) {
  const Values synonyms{{"src", "source"}, {"dst", "target"}, {"destination", "target"}, {"ro", "readonly"}};
  Values fields{{"type", "volume"}, {"readonly", "false"}};
  for (const std::string& field : split(replace_all(text, "\"", ""), ',')) {
    const std::string key = lower(field.substr(0, field.find('=')));
    fields[synonyms.contains(key) ? synonyms.at(key) : key] = contains(field, "=") ? field.substr(key.size() + 1) : "1";
  }
  const std::string written = "--mount " + fields["target"];
  if (fields["type"] != "bind" && fields["type"] != "volume") return container.add("tmpfs", text, written);
  if (fields.contains("volume-subpath") || fields.contains("volume-opt")) return container.add("mount", text, written);
  if (fields["source"].empty()) return container.add("anonymous-volume", text, written);
  const bool writable = has(words_of("false 0"), lower(fields["readonly"]));
  container.add(
      "volume",
      fmt::format("{}:{}{}", fields["type"] == "bind" ? path_from(folder, fields["source"]) : fields["source"],
                  fields["target"], writable ? "" : ":ro"),
      "--mount");
}

// Returns the character that the backslash at `at` and the one after it stand for, or nothing if it escapes nothing.
std::optional<char> escaped_letter(std::string_view text, size_t at, char quote, bool as_compose) {
  if (text[at] != '\\' || quote == '\'' || at + 1 == text.size()) return std::nullopt;
  const char next = text[at + 1];
  if (as_compose) return next == 'n' ? '\n' : next == 't' ? '\t' : next;
  return quote == 0 || contains("$`\"\\", {&next, 1}) ? std::optional(next) : std::nullopt;
}

}  // namespace

std::optional<size_t> find_docker_verb(const Strings& words, std::string_view verb) {
  static const Strings programs = words_of("docker podman nvidia-docker nerdctl");
  static const Strings wrappers = words_of("$ sudo exec env nohup time command");
  const auto name_at = [&](size_t at) { return at < words.size() ? words[at].substr(words[at].rfind('/') + 1) : ""; };
  size_t at = 0;
  while (at < words.size() && (has(wrappers, name_at(at)) || (at > 0 && words[at].starts_with('-')) ||
                               (contains(words[at], "=") && name_length(words[at]) == words[at].find('='))))
    ++at;
  if (!has(programs, name_at(at))) return std::nullopt;
  at += name_at(at + 1) == "container" ? 2 : 1;
  return at < words.size() && words[at] == verb ? std::optional(at) : std::nullopt;
}

Result<> read_docker_words(const Strings& words, size_t verb, const Surroundings& around, const std::string& folder,
                           Container& container) {
  for (size_t at = 0; at < verb; ++at) {
    if (const size_t equals = words[at].find('='); equals != std::string::npos)
      container.variables.values[words[at].substr(0, equals)] = words[at].substr(equals + 1);
  }
  std::vector<Container::Option> flags;
  size_t at = verb + 1;
  for (; at < words.size() && words[at].starts_with('-') && words[at - 1] != "--"; ++at)
    TRY(take_docker_flags(words, at, flags));
  if (at == words.size())
    return bad_input("`docker run` names no image", "add it after the options, and end each line before it with \\");
  container.image = words[at];
  container.command.assign(words.begin() + static_cast<ptrdiff_t>(at) + 1, words.end());
  // A variable that is given by itself beats one from a file, wherever it stands.
  std::ranges::stable_partition(flags, [](const Container::Option& it) { return it.name == "env-file"; });
  for (const auto& [name, value, written] : flags) {
    if (name == "env-file") {
      const std::string path = TRY(container.variables.path_here(value, folder));
      const std::optional<std::string> bytes = TRY(around.read(path));
      if (!bytes) return bad_input(fmt::format("there is no file {}", path), "make it, or take --env-file out");
      TRY(add_raw_variables(*bytes, path, written, container));
    } else if (name == "env") {
      container.add_variable(value, written);
    } else if (name == "volume") {
      container.add_volume(value, folder, written);
    } else if (name == "mount") {
      add_mount_option(value, folder, container);
    } else if (name == "entrypoint") {
      container.entrypoint = value.empty() ? Strings() : Strings{value};
    } else {
      container.add(name == "net" ? "network" : name, value, written);
    }
  }
  return {};
}

Result<> add_raw_variables(std::string_view bytes, const std::string& source, const std::string& written,
                           Container& container) {
  for (std::string line : split(TRY(decode_text(bytes, source)), '\n')) {
    line.erase(0, line.find_first_not_of(" \t"));
    if (!line.empty() && !line.starts_with('#')) container.add_variable(line, written);
  }
  return {};
}

Result<Strings> split_words(std::string_view text, std::string* cut) {
  Strings words;
  bool in_word = false;
  char quote = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    const bool is_blank = contains(" \t\n", text.substr(at, 1));
    // People continue lines with a backslash as they would in a shell, and YAML may have joined those lines.
    const bool continues = letter == '\\' && quote != '\'' &&
                           (text.substr(at + 1, 1) == "\n" || (!in_word && contains(" ", text.substr(at + 1, 1))));
    if (continues && quote != 0) ++at;
    if (continues || (is_blank && quote == 0)) {
      in_word = quote != 0;
      continue;
    }
    if (cut != nullptr && quote == 0 && contains(";&|<>", text.substr(at, 1))) {
      if (in_word && letter == '>' && to_integer(words.back())) words.pop_back();
      *cut = text.substr(at);
      break;
    }
    if (!std::exchange(in_word, true)) words.emplace_back();
    if (const std::optional<char> escaped = escaped_letter(text, at, quote, cut != nullptr)) {
      words.back() += *escaped;
      ++at;
    } else if (quote == 0 ? letter == '"' || letter == '\'' : letter == quote) {
      quote = quote == 0 ? letter : '\0';
    } else {
      words.back() += letter;
    }
  }
  if (quote != 0) return bad_input("a quote in the command is never closed", "close it, or put a backslash before it");
  return words;
}

}  // namespace sparkd::core
