#include "core/paste/compose.h"

#include <re2/re2.h>

#include <ranges>

#include "core/paste/docker_run.h"
#include "core/paste/members.h"
#include "core/recipe/reader.h"
#include "core/recipe/yaml.h"

namespace sparkd::core {
namespace {

constexpr size_t kMaxComposeDepth = 8;
constexpr size_t kMaxComposeFiles = 200;

// The keys whose values are those of a flag of `docker run`. Each is KEY, or KEY=FLAG.
constexpr const char* kPlainKeys =
    "cap_add container_name=name expose init ipc mem_limit=memory memswap_limit=memory-swap network_mode=network "
    "pids_limit privileged profiles=profile runtime scale=replicas security_opt shm_size stdin_open=interactive tty "
    "user working_dir=workdir";
// The keys that the recipe's writer only names, as it would those flags.
constexpr const char* kNamedKeys = "healthcheck=health-cmd logging=log-driver pull_policy=pull extra_hosts=add-host";

std::optional<std::string> flag_for_key(const char* table, const std::string& key) {
  for (const std::string& entry : words_of(table)) {
    if (split(entry, '=').front() == key) return replace_all(split(entry, '=').back(), "_", "-");
  }
  return std::nullopt;
}

struct ComposeFile {
  Value root;
  std::string folder;
};

// The files that are merged into one project, and the variables that fill them.
struct Project {
  std::vector<ComposeFile> files;
  Variables variables;
  std::string name;
};

// Reads the files that a Compose file names, each of them once.
class ComposeFiles {
 public:
  explicit ComposeFiles(const Surroundings& own) : around(own) {}

  Result<std::optional<std::string>> bytes(const std::string& path) {
    if (bytes_.contains(path)) return bytes_.at(path);
    if (bytes_.size() >= kMaxComposeFiles)
      return bad_input(fmt::format("more than {} files are named", kMaxComposeFiles), "join some");
    return bytes_[path] = TRY(around.read(path));
  }

  Result<ComposeFile> open(const std::string& path) {
    if (!parsed_.contains(path)) {
      const std::optional<std::string> text = TRY(bytes(path));
      if (!text) return bad_input(fmt::format("there is no file {}", path), "correct its path");
      Value root = TRY(parse_yaml(*text, path, YamlDialect::kGo));
      parsed_[path] = std::move(root);
    }
    return ComposeFile{parsed_.at(path), parent_of(path)};
  }

  const Surroundings& around;
  size_t includes = 0;

 private:
  std::map<std::string, std::optional<std::string>> bytes_;
  std::map<std::string, Value> parsed_;
};

// Turns one service into a container. Each file that has a part of the service adds to it.
class ServiceReader {
 public:
  ServiceReader(ComposeFiles& files, const Project& project) : files_(files), project_(project), result_(files.around) {
    result_.variables = project.variables;
  }

  Result<Container> read(const std::string& name) {
    for (const ComposeFile& file : project_.files) {
      if (child(file.root, "services").find(name) != nullptr) TRY(add_service(file, name, 0));
    }
    if (result_.image.empty()) result_.image = builds_ ? project_.name + "-" + lower(name) : "";
    if (builds_)
      result_.notes.push_back(
          {"build",
           fmt::format("`run` does not build it; first run `sparkd image build FOLDER -t {}`", result_.image)});
    // What `environment` sets beats the files, whichever of the merged services names them.
    std::ranges::stable_partition(result_.options,
                                  [](const Container::Option& it) { return it.written == "env_file"; });
    return std::move(result_);
  }

 private:
  Result<std::string> text(const Value& value) {
    if (value.is_null()) return "";
    return at(value.place(), interpolate(TRY(Reader::scalar(value)), result_.variables));
  }
  Result<bool> is_on(const Value& value) { return has(words_of("true yes on y"), lower(TRY(text(value)))); }
  Result<std::string> path(const Value& value) { return result_.variables.path_here(TRY(text(value)), folder_); }

  Result<> add_service(const ComposeFile& file, const std::string& name, size_t depth) {
    const Value& service = child(child(file.root, "services"), name);
    if (service.kind != Value::Kind::kMap) return Reader::wrong(service, "a map", name + ": {image: NAME}");
    if (const Value& base = child(service, "extends"); !base.is_null()) {
      if (depth == kMaxComposeDepth)
        return bad_input(fmt::format("services extend each other in a cycle, or more than {} deep", kMaxComposeDepth),
                         "take one `extends` out", base.place());
      folder_ = file.folder;
      const Value& other = child(base, "file");
      const ComposeFile home = other.is_null() ? file : TRY(at(base.place(), files_.open(TRY(path(other)))));
      const std::string wanted = TRY(text(base.is_scalar() ? base : child(base, "service")));
      if (child(home.root, "services").find(wanted) == nullptr)
        return bad_input(fmt::format("there is no service `{}` to extend", wanted), "correct the name", base.place());
      TRY(add_service(home, wanted, depth + 1));
    }
    folder_ = file.folder;
    if (depth == 0 && result_.place.empty()) result_.place = service.place();
    for (const Value& member : service.items) {
      if (member.text == "!reset" || member.text == "!override") forget(member.key);
      if (!member.is_null() && member.key != "extends" && !member.key.starts_with("x-"))
        TRY(at(member.place(), add_member(member)));
    }
    return {};
  }

  void forget(const std::string& key) {
    std::erase_if(result_.options, [&](const Container::Option& it) { return split(it.written, ' ').front() == key; });
    if (key == "command") result_.command.clear();
    if (key == "entrypoint") result_.entrypoint.reset();
    if (key == "image") result_.image.clear();
    if (key == "build") builds_ = false;
  }

  Result<> add_member(const Value& member) {
    const std::string& key = member.key;
    if (key == "environment" || key == "labels") return add_pairs(member);
    if (key == "ulimits") return add_limits(member);
    if (key == "deploy") return add_deploy(member);
    if (key == "image") {
      result_.image = TRY(text(member));
    } else if (key == "build") {
      builds_ = true;
    } else if (key == "command") {
      result_.command = TRY(words(member));
    } else if (key == "entrypoint") {
      result_.entrypoint = TRY(words(member));
    } else if (key == "gpus") {
      result_.add("gpus", member.is_scalar() ? TRY(text(member)) : "all", key);
    } else if (has(words_of("ports volumes devices env_file secrets configs"), key) || flag_for_key(kPlainKeys, key)) {
      for (const Value& item : list_in(member)) TRY(at(item.place(), add_item(key, item)));
    } else {
      result_.add(flag_for_key(kNamedKeys, key).value_or(key), "", key);
    }
    return {};
  }

  Result<Strings> words(const Value& value) {
    Strings all;
    if (value.kind == Value::Kind::kList) {
      for (const Value& item : value.items) all.push_back(TRY(text(item)));
      return all;
    }
    std::string cut;
    all = TRY(split_words(TRY(text(value)), &cut));
    if (!cut.empty())
      result_.notes.push_back({fmt::format("{} from `{}` on", value.key, cut.substr(0, cut.find_first_not_of(";&|<>"))),
                               "left out, as Compose does, since no shell reads it; put it all inside bash -c \"…\""});
    return all;
  }

  Result<> add_pairs(const Value& member) {
    const bool is_map = member.kind == Value::Kind::kMap;
    for (const Value& item : is_map ? member.items : list_in(member)) {
      const std::string value = TRY(text(item));
      const std::string pair = !is_map ? value : item.is_null() ? item.key : item.key + "=" + value;
      if (member.key == "labels") {
        result_.add("label", pair, member.key);
      } else if (item.text == "!reset") {
        result_.add("env", item.key, "");
      } else {
        result_.add_variable(pair, member.key);
      }
    }
    return {};
  }

  Result<> add_limits(const Value& member) {
    if (member.kind != Value::Kind::kMap) return Reader::wrong(member, "a map", "ulimits: {memlock: -1}");
    for (const Value& limit : member.items) {
      const std::string soft = TRY(text(limit.is_scalar() ? limit : child(limit, "soft")));
      const std::string hard = TRY(text(limit.is_scalar() ? limit : child(limit, "hard")));
      result_.add("ulimit", fmt::format("{}={}:{}", limit.key, soft, hard), member.key);
    }
    return {};
  }

  Result<> add_deploy(const Value& deploy) {
    const auto add = [&](const Value& value, const std::string& name) -> Result<> {
      const Values flags{
          {"replicas", "replicas"}, {"resources.limits.memory", "memory"}, {"resources.limits.pids", "pids-limit"}};
      const std::string written = "deploy " + name;
      if (name == "resources.reservations.devices") {
        for (const Value& device : list_in(value)) {
          const std::vector<Value> ids = list_in(child(device, "device_ids"));
          const std::string count = TRY(text(ids.size() == 1 ? ids.front() : child(device, "count")));
          const bool is_all = ids.size() <= 1 && (count.empty() || count == "-1" || count.ends_with("all"));
          result_.add("gpus", is_all ? "all" : ids.empty() ? count : "device=" + count, written);
        }
      } else if (flags.contains(name)) {
        result_.add(flags.at(name), TRY(text(value)), written);
      } else {
        result_.add(name == "restart_policy" ? "restart" : written, "", written);
      }
      return {};
    };
    for (const Value& part : deploy.items) {
      if (part.key != "resources") TRY(add(part, part.key));
    }
    for (const Value& bound : child(deploy, "resources").items) {
      for (const Value& part : bound.items) TRY(add(part, fmt::format("resources.{}.{}", bound.key, part.key)));
    }
    return {};
  }

  Result<> add_item(const std::string& key, const Value& item) {
    if (key == "volumes") return add_volume(item);
    if (key == "env_file") return add_variables_from(item);
    if (key == "secrets" || key == "configs") return add_file(key, item);
    const auto field = [&](const char* name) { return text(child(item, name)); };
    if (item.is_scalar() || (key != "ports" && key != "devices")) {
      const std::string flag = key == "ports" ? "publish" : flag_for_key(kPlainKeys, key).value_or("device");
      result_.add(flag, TRY(text(item)), key);
    } else if (key == "ports") {
      const std::string protocol = TRY(field("protocol"));
      const std::string address = TRY(field("host_ip"));
      const std::string published = TRY(field("published"));
      const std::string target = TRY(field("target"));
      result_.add("publish",
                  fmt::format("{}:{}:{}/{}", address, published, target, protocol.empty() ? "tcp" : protocol), key);
    } else {
      Strings parts;
      for (const char* name : {"source", "target", "permissions"}) parts.push_back(TRY(field(name)));
      std::erase(parts, "");
      result_.add("device", join(parts, ":"), key);
    }
    return {};
  }

  // Returns what the project says under a top-level key, and makes paths start at the file that says it.
  const Value& declared(const std::string& key, const std::string& name, std::string& folder) const {
    for (const ComposeFile& file : std::views::reverse(project_.files)) {
      folder = file.folder;
      if (const Value& found = child(child(file.root, key), name); !found.is_null()) return found;
    }
    return child(project_.files.front().root, "");
  }

  // Compose puts the project's name before a volume's, and the volume holds what was downloaded so far.
  Result<std::string> volume_named(const std::string& name) {
    std::string folder;
    const Value& volume = declared("volumes", name, folder);
    const Value& options = child(volume, "driver_opts");
    if (contains(TRY(text(child(options, "o"))), "bind")) return path_from(folder, TRY(text(child(options, "device"))));
    if (!options.is_null() || !has(Strings{"", "local"}, TRY(text(child(volume, "driver")))))
      result_.notes.push_back(
          {"the volume " + name, "sparkd does not set up its driver, so it must exist on the node"});
    const Value& external = child(volume, "external");
    const std::string own = TRY(text(child(external.is_scalar() ? volume : external, "name")));
    return !own.empty() ? own : !external.is_scalar() || TRY(is_on(external)) ? name : project_.name + "_" + name;
  }

  Result<> add_volume(const Value& item) {
    if (item.is_scalar()) {
      Strings parts = split(TRY(text(item)), ':');
      const bool is_name = parts.size() > 1 && parts[1].starts_with('/') && RE2::FullMatch(parts[0], R"(\w[\w.-]*)");
      if (is_name) parts[0] = TRY(volume_named(parts[0]));
      result_.add_volume(join(parts, ":"), folder_, "volumes");
      return {};
    }
    const std::string type = TRY(text(child(item, "type")));
    const std::string source = TRY(text(child(item, "source")));
    const std::string target = TRY(text(child(item, "target")));
    if ((type != "bind" && type != "volume") || !child(child(item, "volume"), "subpath").is_null()) {
      result_.add("mount", "", "volumes " + target);
    } else if (source.empty() && type == "volume") {
      result_.add_volume(target, folder_, "volumes");
    } else {
      const std::string from = source.empty()   ? ""
                               : type == "bind" ? path_from(folder_, source)
                                                : TRY(volume_named(source));
      const bool read_only = TRY(is_on(child(item, "read_only")));
      result_.add("volume", fmt::format("{}:{}{}", from, target, read_only ? ":ro" : ""), "volumes");
    }
    return {};
  }

  // A secret or a config that comes from a file is a mount of that file.
  Result<> add_file(const std::string& key, const Value& item) {
    const std::string name = TRY(text(item.is_scalar() ? item : child(item, "source")));
    std::string folder;
    const std::string file = TRY(text(child(declared(key, name, folder), "file")));
    const std::string target = TRY(text(child(item, "target")));
    result_.add(file.empty() ? "mount" : "volume",
                fmt::format("{}:{}:ro", path_from(folder, file),
                            path_from(key == "secrets" ? "/run/secrets" : "/", target.empty() ? name : target)),
                key + " " + name);
    return {};
  }

  Result<> add_variables_from(const Value& item) {
    const std::string file = TRY(path(item.is_scalar() ? item : child(item, "path")));
    const std::optional<std::string> bytes = TRY(files_.bytes(file));
    if (!bytes && !child(item, "required").is_null() && !TRY(is_on(child(item, "required")))) return {};
    if (!bytes) return bad_input(fmt::format("there is no file {}", file), "make it, or take it out of `env_file`");
    if (TRY(text(child(item, "format"))) == "raw") return add_raw_variables(*bytes, file, "env_file", result_);
    // A file may refer to those before it.
    Variables known = result_.variables;
    for (const Container::Option& it : result_.options) {
      if (const size_t equals = it.value.find('='); it.written == "env_file" && equals != std::string::npos)
        known.values.emplace(it.value.substr(0, equals), it.value.substr(equals + 1));
    }
    for (const auto& [name, value] : TRY(read_dotenv(*bytes, file, known)))
      result_.add("env", fmt::format("{}={}", name, value), "env_file");
    result_.variables.secrets = known.secrets;
    result_.variables.unset = known.unset;
    return {};
  }

  ComposeFiles& files_;
  const Project& project_;
  Container result_;
  std::string folder_;
  bool builds_ = false;
};

// The shell's variables beat those of the file.
Result<> add_dotenv(ComposeFiles& files, const std::string& path, Variables& variables) {
  const std::optional<std::string> bytes = TRY(files.bytes(path));
  if (bytes) variables.values.merge(TRY(read_dotenv(*bytes, path, variables)));
  variables.unset.clear();
  return {};
}

Listing::Entry entry_for(ComposeFiles& files, const Project& project, const Value& service) {
  static const RE2 engine("(?i)vllm|sglang|llama|tensorrt");
  Listing::Entry entry{service.key, ServiceReader(files, project).read(service.key)};
  if (!entry.container) {
    const std::string said =
        service.key + python_text(child(service, "image")) + python_text(child(service, "command"));
    const bool is_engine = RE2::PartialMatch(said, engine) || !child(service, "extends").is_null();
    entry.likelihood = is_engine ? Likelihood::kCertain : Likelihood::kNone;
    entry.active = child(service, "profiles").is_null();
    return entry;
  }
  entry.likelihood = likelihood_of(*entry.container);
  const Values& values = project.variables.values;
  const Strings wanted =
      words_of(replace_all(values.contains("COMPOSE_PROFILES") ? values.at("COMPOSE_PROFILES") : "", ",", " "));
  const Strings profiles = entry.container->values("profile");
  const Strings replicas = entry.container->values("replicas");
  entry.active =
      (replicas.empty() || replicas.back() != "0") &&
      (profiles.empty() || has(wanted, "*") || std::ranges::find_first_of(profiles, wanted) != profiles.end());
  return entry;
}

Result<> add_project(ComposeFiles& files, const Project& project, size_t depth, Listing& listing);

Result<> add_included(ComposeFiles& files, const Project& outer, const std::string& folder, const Value& entry,
                      size_t depth, Listing& listing) {
  if (depth == kMaxComposeDepth)
    return bad_input(fmt::format("files include each other in a cycle, or more than {} deep", kMaxComposeDepth),
                     "take one `include` out");
  Project inner{{}, outer.variables, outer.name};
  const auto path = [&](const Value& value) -> Result<std::string> {
    return inner.variables.path_here(TRY(interpolate(TRY(Reader::scalar(value)), inner.variables)), folder);
  };
  for (const Value& file : list_in(entry.is_scalar() ? entry : child(entry, "path")))
    inner.files.push_back(TRY(files.open(TRY(path(file)))));
  if (inner.files.empty()) return Reader::wrong(entry, "a path", "include: [other.yaml]");
  const Value& directory = child(entry, "project_directory");
  const std::string home = directory.is_null() ? inner.files.front().folder : TRY(path(directory));
  for (ComposeFile& file : inner.files) file.folder = home;
  const std::vector<Value> named = list_in(child(entry, "env_file"));
  for (const Value& file : std::views::reverse(named)) TRY(add_dotenv(files, TRY(path(file)), inner.variables));
  if (named.empty()) TRY(add_dotenv(files, home + "/.env", inner.variables));
  return add_project(files, inner, depth + 1, listing);
}

Result<> add_project(ComposeFiles& files, const Project& project, size_t depth, Listing& listing) {
  constexpr size_t kMaxServices = 200;
  for (const ComposeFile& file : project.files) {
    for (const Value& entry : list_in(child(file.root, "include"))) {
      if (++files.includes > kMaxComposeFiles)
        return bad_input(fmt::format("more than {} files are included", kMaxComposeFiles), "join some", entry.place());
      TRY(at(entry.place(), add_included(files, project, file.folder, entry, depth, listing)));
    }
  }
  Strings own;
  for (const ComposeFile& file : project.files) {
    const Value& services = child(file.root, "services");
    if (!services.is_null() && services.kind != Value::Kind::kMap)
      return Reader::wrong(services, "a map", "services: {NAME: {image: IMAGE}}");
    for (const Value& service : services.items) {
      if (has(own, service.key)) continue;
      own.push_back(service.key);
      if (std::ranges::count(listing.entries, service.key, &Listing::Entry::name) > 0)
        return bad_input(fmt::format("an included file has a service `{}` too", service.key),
                         "give sparkd the output of `docker compose config`", service.place());
      if (listing.entries.size() == kMaxServices)
        return bad_input(fmt::format("there are more than {} services", kMaxServices), "split the file",
                         service.place());
      listing.entries.push_back(entry_for(files, project, service));
    }
  }
  return {};
}

}  // namespace

bool is_compose_file(const Value& root) {
  return root.find("services") != nullptr || child(root, "include").kind == Value::Kind::kList;
}

bool is_usual_compose_name(const std::string& path) {
  return has(words_of("compose.yaml compose.yml docker-compose.yaml docker-compose.yml"), split(path, '/').back());
}

Result<Listing> read_compose(const Value& root, const Surroundings& around) {
  ComposeFiles files(around);
  const std::string folder = around.file.empty() ? around.working_folder : parent_of(around.file);
  Project project{{{root, folder}}, Variables(around), split(folder, '/').back()};
  Listing listing{"service", "Compose file"};
  for (const char* ending : {".override.yml", ".override.yaml"}) {
    const std::string path = around.file.substr(0, around.file.rfind('.')) + ending;
    if (!is_usual_compose_name(around.file) || project.files.size() > 1 || !TRY(files.bytes(path))) continue;
    project.files.push_back(TRY(files.open(path)));
    listing.notes.push_back({split(path, '/').back(), "it is read too, as `docker compose up` would"});
  }
  Variables& variables = project.variables;
  TRY(add_dotenv(files, folder + "/.env", variables));
  for (const ComposeFile& file : project.files) {
    if (const Value& name = child(file.root, "name"); !name.is_null())
      project.name = TRY(at(name.place(), interpolate(TRY(Reader::scalar(name)), variables)));
    for (const Value& member : file.root.items) {
      if (!member.key.starts_with("x-") &&
          !has(words_of("version name include services volumes networks secrets configs"), member.key))
        listing.notes.push_back({member.key, "left out, since sparkd has nothing like it"});
    }
  }
  project.name = lower(variables.values.emplace("COMPOSE_PROJECT_NAME", project.name).first->second);
  RE2::GlobalReplace(&project.name, "^[^a-z0-9]+|[^a-z0-9_-]", "");
  variables.values["COMPOSE_PROJECT_NAME"] = project.name;
  variables.values.emplace("PWD", around.working_folder);
  TRY(add_project(files, project, 0, listing));
  return listing;
}

}  // namespace sparkd::core
