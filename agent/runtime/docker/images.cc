#include "agent/runtime/docker/images.h"

#include <re2/re2.h>

#include "agent/runtime/docker/json.h"
#include "agent/runtime/docker/layer_filter.h"
#include "agent/runtime/docker/log_frames.h"
#include "platform/crypto.h"
#include "platform/files.h"

namespace sparkd::agent {
namespace {

core::Strings texts_at(const Json& json, const char* pointer) {
  core::Strings texts;
  for (const Json& item : value_at(json, pointer)) {
    if (item.is_string()) texts.push_back(item.get<std::string>());
  }
  return texts;
}

// Splits a name into its repository and its tag.
std::pair<std::string, std::string> split_tag(const std::string& name) {
  const size_t colon = name.find(':', name.rfind('/') + 1);
  return {name.substr(0, colon), colon == std::string::npos ? "latest" : name.substr(colon + 1)};
}

// Docker gives this time alone in its own time zone.
int64_t named_at(const std::string& time) {
  static const RE2 zone(R"(([+-])(\d\d):(\d\d)$)");
  std::string sign;
  int64_t hours = 0;
  int64_t minutes = 0;
  RE2::PartialMatch(time, zone, &sign, &hours, &minutes);
  if (time.starts_with("0001")) return 0;
  return (parse_timestamp(time) / 1'000'000) - ((sign == "-" ? -1 : 1) * ((hours * 60) + minutes) * 60'000);
}

}  // namespace

Image read_image(std::string_view inspected) {
  const Json about = parse_json(inspected);
  std::string content;
  // Versions of Docker differ in whether they write what is empty.
  for (const char* pointer :
       {"/RootFS/Layers", "/Architecture", "/Config/Env", "/Config/WorkingDir", "/Config/Entrypoint", "/Config/Cmd",
        "/Config/User", "/Config/Labels", "/Config/Volumes"}) {
    const Json value = value_at(about, pointer);
    content += (value.empty() || value.dump() == "\"\"" ? "" : value.dump()) + "\n";
  }
  // The containerd store does not fetch a layer that it has unpacked before. Such an image runs, but its description
  // and its archive are empty.
  if (value_at(about, "/RootFS/Layers").empty()) content += text_at(about, "/Id");
  Image image{{}, texts_at(about, "/RepoTags"), parse_timestamp(text_at(about, "/Created")) / 1'000'000};
  image.pin.set_identity(platform::sha256_hex(content));
  image.pin.set_id(text_at(about, "/Id"));
  image.named_unix_ms = named_at(text_at(about, "/Metadata/LastTagTime"));
  const auto label = [&](const char* name) { return text_at(about, fmt::format("/Config/Labels/{}", name).c_str()); };
  image.origin = label(kOriginLabel);
  // An image that is built on a baked one inherits the label, and may have undone the steps.
  if (const core::Strings words = core::words_of(label(kBakedStepsLabel));
      !words.empty() &&
      std::cmp_less_equal(value_at(about, "/RootFS/Layers").size(), core::to_integer(words[0]).value_or(0)))
    image.baked_steps.assign(words.begin() + 1, words.end());
  image.pin.set_bytes(number_at(about, "/Size"));
  for (const std::string& layer : texts_at(about, "/RootFS/Layers")) image.pin.add_layers(layer);
  std::erase_if(image.tags, [](const std::string& it) { return core::contains(it, "@"); });
  image.digests = texts_at(about, "/RepoDigests");
  // The containerd store, whose ids are digests, lists a digest under each name, even of an image that was only built
  // here.
  for (const std::string& digest : image.digests) {
    if (image.pin.digest().empty() && (core::contains(digest, "/") || !digest.ends_with(image.pin.id())))
      image.pin.set_digest(digest);
  }
  return image;
}

// Docker fills in from the container whatever these settings lack, so what must not carry over is set to nothing.
platform::HttpRequest commit_request(std::string_view container, std::string_view image, const v1::NewImage& wanted,
                                     const core::Strings& step_keys) {
  const Json own = parse_json(container);
  Json settings = value_at(parse_json(image), "/Config");
  if (settings["Entrypoint"].is_null()) settings["Entrypoint"] = Json::array();
  const Json labels = value_at(own, "/Config/Labels");
  for (const auto& [name, value] : labels.items()) {
    if (!settings["Labels"].contains(name)) settings["Labels"][name] = "";
  }
  settings["Labels"][kOriginLabel] = wanted.origin();
  settings["Labels"][kBakedStepsLabel] =
      fmt::format("{} {}", value_at(parse_json(image), "/RootFS/Layers").size() + 1, core::join(step_keys, " "));
  const auto [repository, version] = split_tag(wanted.name());
  return {.method = "POST",
          .url = fmt::format("/commit?container={}&repo={}&tag={}", text_at(own, "/Id"),
                             platform::url_escape(repository), version),
          .body = settings.dump(-1, ' ', false, Json::error_handler_t::replace)};
}

// In a digest, Docker leaves out the tag, Docker Hub's host and `library/`.
std::string listed_digest(const Image& image, const std::string& name) {
  const size_t at = name.find('@');
  static const RE2 of_the_hub(R"(^((index\.)?docker\.io/)?(library/([^/]+)$)?)");
  std::string repository = split_tag(name.substr(0, at)).first;
  RE2::Replace(&repository, of_the_hub, "\\4");
  for (const std::string& digest : image.digests) {
    if (digest.starts_with(repository + "@") && (at == std::string::npos || digest.ends_with(name.substr(at))))
      return digest;
  }
  return at == std::string::npos ? image.pin.digest() : name;
}

std::string containerd_root(const std::string& config) {
  static const RE2 setting(R"((?m)^[ \t]*root[ \t]*=[ \t]*["']([^"'\n]+)["'])");
  static const RE2 table(R"((?ms)^[ \t]*\[.*)");
  std::string top = config;
  RE2::Replace(&top, table, "");
  std::string root;
  return RE2::PartialMatch(top, setting, &root) ? root : "/var/lib/containerd";
}

// Docker does not say where containerd keeps its images. They are in Docker's own folder only if Docker has started
// containerd itself, as a rootless one does.
Result<ImageStorage> DockerImages::storage() {
  const Json info = parse_json(TRY(docker_.get("/info")));
  const bool containerd = core::contains(value_at(info, "/DriverStatus").dump(), "containerd");
  const std::string root = text_at(info, "/DockerRootDir");
  if (!containerd || platform::is_folder(root + "/containerd/daemon")) return ImageStorage{containerd, root, root};
  const std::string images = containerd_root(platform::read_file("/etc/containerd/config.toml").value_or(""));
  return ImageStorage{true, root, platform::is_folder(images) ? images : root};
}

Result<std::optional<Image>> DockerImages::find(const std::string& name) {
  const platform::HttpReply reply = TRY(docker_.call("GET", "/images/" + platform::url_escape(name) + "/json"));
  if (reply.status == 404) return std::nullopt;
  if (!reply.ok())
    return fail(fmt::format("Docker cannot look up the image {}: {}", name, docker_message(reply)),
                "check the image's name");
  return read_image(reply.body);
}

Result<std::vector<Image>> DockerImages::list() {
  std::vector<Image> images;
  for (const Json& entry : parse_json(TRY(docker_.get("/images/json")))) {
    std::optional<Image> image = TRY(find(text_at(entry, "/Id")));
    if (!image) continue;
    // With the containerd store, only this size counts the unpacked layers.
    image->pin.set_bytes(std::max<uint64_t>(image->pin.bytes(), std::max<int64_t>(0, number_at(entry, "/Size"))));
    images.push_back(*std::move(image));
  }
  return images;
}

Result<core::Strings> DockerImages::ids_in_use(bool only_running) {
  core::Strings ids;
  for (const Json& container :
       parse_json(TRY(docker_.get(only_running ? "/containers/json" : "/containers/json?all=1"))))
    ids.push_back(text_at(container, "/ImageID"));
  return ids;
}

Result<> DockerImages::untag(const std::string& name, bool force) {
  const platform::HttpReply reply =
      TRY(docker_.call("DELETE", "/images/" + platform::url_escape(name) + (force ? "?force=1" : "")));
  if (reply.ok() || reply.status == 404) return {};
  return fail(fmt::format("Docker cannot remove {}: {}", name, docker_message(reply)), "try `docker rmi` on that node");
}

Result<std::string> DockerImages::ask_registry(const std::string& name, const std::stop_token& stop) {
  const platform::HttpRequest request{.url = "/distribution/" + platform::url_escape(name) + "/json"};
  const platform::HttpReply reply = TRY(docker_.send(request, stop));
  if (reply.ok()) return text_at(parse_json(reply.body), "/Descriptor/digest");
  return fail(docker_message(reply), "check the image's name, and the network");
}

Result<> DockerImages::tag(const std::string& id, const std::string& name) {
  const auto [repository, version] = split_tag(name);
  const platform::HttpReply reply =
      TRY(docker_.call("POST", fmt::format("/images/{}/tag?repo={}&tag={}", platform::url_escape(id),
                                           platform::url_escape(repository), version)));
  if (reply.ok()) return {};
  return fail(fmt::format("Docker cannot name an image {}: {}", name, docker_message(reply)),
              "try `docker tag` on that node");
}

void PullProgress::feed(std::string_view data) {
  for (const std::string& line : core::take_lines(unread_, data)) read(line);
}

void PullProgress::read(std::string_view line) {
  const Json message = parse_json(line);
  for (const char* pointer : {"/error", "/errorDetail/message"}) {
    if (std::string text = text_at(message, pointer); !text.empty()) error_ = std::move(text);
  }
  constexpr std::string_view kLoaded = "Loaded image ID: ";
  const std::string said = text_at(message, "/stream");
  if (said.starts_with(kLoaded)) loaded_ = core::trim(said.substr(kLoaded.size()));
  // The containerd store reports this error in the form of a success.
  if (said.starts_with("Error unpacking image")) error_ = core::trim(said);
  const std::string status = text_at(message, "/status");
  const std::string id = text_at(message, "/id");
  if (id.empty() || status.starts_with("Pulling from")) return;
  Layer& layer = layers_[id];
  if (status == "Downloading") {
    layer.size = number_at(message, "/progressDetail/total");
    layer.downloaded = number_at(message, "/progressDetail/current");
  } else if (status == "Download complete" || status == "Extracting") {
    layer.downloaded = std::max(layer.downloaded, layer.size);
  }
}

std::pair<uint64_t, uint64_t> PullProgress::bytes() const {
  std::pair<uint64_t, uint64_t> sums;
  for (const auto& [id, layer] : layers_) {
    sums.first += layer.downloaded;
    sums.second += layer.size;
  }
  return sums;
}

Result<Image> DockerImages::pull(const std::string& name, const OnProgress& progress, const std::stop_token& stop) {
  // Asked for no tag, Docker pulls every one.
  const auto [repository, version] = split_tag(name);
  platform::HttpRequest request{"POST", "/images/create?fromImage=" + platform::url_escape(repository + ":" + version)};
  PullProgress messages;
  request.on_data = [&](std::string_view data) {
    messages.feed(data);
    std::apply(progress, messages.bytes());
    return true;
  };
  const platform::HttpReply reply = TRY(docker_.send(request, stop));
  if (!reply.ok() || !messages.error().empty())
    return fail(
        fmt::format("pulling the image {} failed: {}", name, reply.ok() ? messages.error() : docker_message(reply)),
        "check its name; if it is private or built by hand, `docker pull`, build or load it on the head");
  Image image = TRY(find(name)).value_or(Image());
  image.pin.set_digest(listed_digest(image, name));
  return image;
}

Result<> DockerImages::save(const v1::ImagePin& image, size_t left_out, const Sink& sink, const std::stop_token& stop) {
  LayerFilter filter({image.layers().begin(), image.layers().end()}, left_out, sink);
  platform::HttpRequest request{.url = "/images/" + platform::url_escape(image.id()) + "/get"};
  request.on_head = [](const platform::HttpReply& /*reply*/) { return true; };
  request.on_data = [&](std::string_view data) { return filter.feed(data); };
  const platform::HttpReply reply = TRY(docker_.send(request, stop));
  if (!reply.ok())
    return fail("Docker cannot read the image out: " + docker_message(reply), "check that its disk has room");
  return {};
}

Result<std::string> DockerImages::load(const Source& source, const std::stop_token& stop) {
  platform::HttpRequest request{"POST", "/images/load?quiet=1"};
  request.headers = {"Content-Type: application/x-tar"};
  Result<size_t> last = 0;
  request.upload = [&](std::span<char> buffer) { return last = source(buffer); };
  const Result<platform::HttpReply> sent = docker_.send(request, stop);
  TRY(last);
  const platform::HttpReply reply = TRY(sent);
  PullProgress messages;
  messages.feed(reply.body + "\n");
  if (reply.ok() && messages.error().empty() && !messages.loaded().empty()) return messages.loaded();
  // A half-loaded image would pass for whole.
  if (!messages.loaded().empty()) (void)untag(messages.loaded(), false);
  return fail("Docker cannot load the image: " + (messages.error().empty() ? docker_message(reply) : messages.error()),
              "check that its disk has room, and Docker's own log");
}

}  // namespace sparkd::agent
