#include "agent/docker/images.h"

#include <re2/re2.h>

#include "agent/docker/json.h"
#include "agent/docker/layer_filter.h"
#include "agent/docker/log_frames.h"
#include "platform/crypto.h"

namespace sparkd::agent {
namespace {

core::Strings texts_at(const Json& json, const char* pointer) {
  core::Strings texts;
  for (const Json& item : value_at(json, pointer)) {
    if (item.is_string()) texts.push_back(item.get<std::string>());
  }
  return texts;
}

// The name and the tag.
std::pair<std::string, std::string> split_tag(const std::string& name) {
  const size_t colon = name.find(':', name.rfind('/') + 1);
  return {name.substr(0, colon), colon == std::string::npos ? "latest" : name.substr(colon + 1)};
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
  // The containerd store does not fetch a layer that it has unpacked before. Such an image runs, but it is described as
  // empty, and its archive is.
  if (value_at(about, "/RootFS/Layers").empty()) content += text_at(about, "/Id");
  Image image{{}, texts_at(about, "/RepoTags"), parse_timestamp(text_at(about, "/Created")) / 1'000'000};
  image.pin.set_identity(platform::sha256_hex(content));
  image.pin.set_id(text_at(about, "/Id"));
  image.pin.set_bytes(number_at(about, "/Size"));
  for (const std::string& layer : texts_at(about, "/RootFS/Layers")) image.pin.add_layers(layer);
  std::erase_if(image.tags, [](const std::string& it) { return core::contains(it, "@"); });
  image.digests = texts_at(about, "/RepoDigests");
  // The containerd store, whose ids are digests, lists one under each name, even of an image that was only built here.
  for (const std::string& digest : image.digests) {
    if (image.pin.digest().empty() && (core::contains(digest, "/") || !digest.ends_with(image.pin.id())))
      image.pin.set_digest(digest);
  }
  return image;
}

// Docker drops the tag from a name, and the Hub's host and `library/`.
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

Result<std::optional<Image>> find_image(DockerApi& docker, const std::string& name) {
  const platform::HttpReply reply = TRY(docker.call("GET", "/images/" + platform::url_escape(name) + "/json"));
  if (reply.status == 404) return std::nullopt;
  if (!reply.ok())
    return fail(fmt::format("Docker cannot look up the image {}: {}", name, docker_message(reply)),
                "check the image's name");
  return read_image(reply.body);
}

Result<std::vector<Image>> all_images(DockerApi& docker) {
  std::vector<Image> images;
  for (const Json& entry : parse_json(TRY(docker.get("/images/json")))) {
    std::optional<Image> image = TRY(find_image(docker, text_at(entry, "/Id")));
    if (!image) continue;
    // With the containerd store, only this size counts the unpacked layers.
    image->pin.set_bytes(std::max<uint64_t>(image->pin.bytes(), std::max<int64_t>(0, number_at(entry, "/Size"))));
    images.push_back(*std::move(image));
  }
  return images;
}

Result<> tag_image(DockerApi& docker, const std::string& id, const std::string& name) {
  const auto [repository, tag] = split_tag(name);
  const platform::HttpReply reply =
      TRY(docker.call("POST", fmt::format("/images/{}/tag?repo={}&tag={}", platform::url_escape(id),
                                          platform::url_escape(repository), tag)));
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
  // The containerd store reports this as it does a success.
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

Result<> pull_image(DockerApi& docker, const std::string& name, const std::function<void(uint64_t, uint64_t)>& progress,
                    const std::stop_token& stop) {
  // Asked for no tag, Docker pulls every one.
  const auto [repository, tag] = split_tag(name);
  platform::HttpRequest request{"POST", "/images/create?fromImage=" + platform::url_escape(repository + ":" + tag)};
  PullProgress messages;
  request.on_data = [&](std::string_view data) {
    messages.feed(data);
    std::apply(progress, messages.bytes());
    return true;
  };
  const platform::HttpReply reply = TRY(docker.send(request, stop));
  if (reply.ok() && messages.error().empty()) return {};
  return fail(
      fmt::format("pulling the image {} failed: {}", name, reply.ok() ? messages.error() : docker_message(reply)),
      "check its name; if it is private or built by hand, `docker pull`, build or load it on the head");
}

Result<> save_image(DockerApi& docker, const v1::ImagePin& image, size_t left_out,
                    const std::function<bool(std::string_view)>& sink, const std::stop_token& stop) {
  LayerFilter filter({image.layers().begin(), image.layers().end()}, left_out, sink);
  platform::HttpRequest request{.url = "/images/" + platform::url_escape(image.id()) + "/get"};
  request.on_head = [](const platform::HttpReply& /*reply*/) { return true; };
  request.on_data = [&](std::string_view data) { return filter.feed(data); };
  const platform::HttpReply reply = TRY(docker.send(request, stop));
  if (!reply.ok())
    return fail("Docker cannot read the image out: " + docker_message(reply), "check that its disk has room");
  return {};
}

Result<std::string> load_image(DockerApi& docker, const std::function<Result<size_t>(std::span<char>)>& source,
                               const std::stop_token& stop) {
  platform::HttpRequest request{"POST", "/images/load?quiet=1"};
  request.headers = {"Content-Type: application/x-tar"};
  Result<size_t> last = 0;
  request.upload = [&](std::span<char> room) { return last = source(room); };
  const Result<platform::HttpReply> sent = docker.send(request, stop);
  TRY(last);
  const platform::HttpReply reply = TRY(sent);
  PullProgress messages;
  messages.feed(reply.body + "\n");
  if (reply.ok() && messages.error().empty() && !messages.loaded().empty()) return messages.loaded();
  // It would pass for whole.
  if (!messages.loaded().empty()) (void)docker.call("DELETE", "/images/" + platform::url_escape(messages.loaded()));
  return fail("Docker cannot load the image: " + (messages.error().empty() ? docker_message(reply) : messages.error()),
              "check that its disk has room, and Docker's own log");
}

}  // namespace sparkd::agent
