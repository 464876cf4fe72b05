#include "agent/docker/images.h"

#include "agent/docker/json.h"
#include "core/text.h"
#include "platform/crypto.h"

namespace sparkd::agent {

using namespace std::chrono_literals;

Result<std::optional<v1::ImagePin>> find_image(DockerApi& docker, const std::string& image) {
  const platform::HttpReply reply = TRY(docker.call("GET", "/images/" + platform::url_escape(image) + "/json"));
  if (reply.status == 404) return std::nullopt;
  if (!reply.ok())
    return fail(fmt::format("Docker cannot look up the image {}: {}", image, docker_message(reply)),
                "check the image's name");
  const Json about = parse_json(reply.body);
  std::string content;
  for (const char* pointer : {"/RootFS/Layers", "/Config/Env", "/Config/WorkingDir"}) {
    const Json value = value_at(about, pointer);
    content += (value.empty() || value.dump() == "\"\"" ? "" : value.dump()) + "\n";
  }
  v1::ImagePin pin;
  pin.set_identity(platform::sha256_hex(content));
  pin.set_id(text_at(about, "/Id"));
  // The containerd store also lists a digest for an image that was only built here, under its name with no registry.
  for (const Json& digest : value_at(about, "/RepoDigests")) {
    if (pin.digest().empty() && digest.is_string() && core::contains(digest.get<std::string>(), "/"))
      pin.set_digest(digest.get<std::string>());
  }
  return pin;
}

void PullProgress::feed(std::string_view data) {
  core::Strings lines = core::split(unread_.append(data), '\n');
  unread_ = lines.back();
  lines.pop_back();
  for (const std::string& line : lines) read(line);
}

void PullProgress::read(std::string_view line) {
  const Json message = parse_json(line);
  for (const char* pointer : {"/error", "/errorDetail/message"}) {
    if (std::string text = text_at(message, pointer); !text.empty()) error_ = std::move(text);
  }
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
  layer.done = layer.done || status == "Pull complete" || status == "Already exists";
}

std::string PullProgress::summary() const {
  constexpr int64_t kMegabyte = 1'000'000;
  int64_t downloaded = 0;
  size_t done = 0;
  for (const auto& [id, layer] : layers_) {
    downloaded += layer.downloaded;
    done += layer.done ? 1 : 0;
  }
  return fmt::format("{} MB, {} of {}", downloaded / kMegabyte, done, core::count_of(layers_.size(), "layer"));
}

namespace {

Result<> pull_image(DockerApi& docker, const std::string& image, const Activity& activity,
                    const std::stop_token& stop) {
  // Asked for no tag, Docker pulls every one.
  const bool tagged = image.find(':', image.rfind('/') + 1) != std::string::npos;
  platform::HttpRequest request{"POST",
                                "/images/create?fromImage=" + platform::url_escape(tagged ? image : image + ":latest")};
  PullProgress progress;
  auto told = std::chrono::steady_clock::now();
  request.on_data = [&](std::string_view data) {
    progress.feed(data);
    if (const auto now = std::chrono::steady_clock::now(); now - told > 500ms) {
      activity(fmt::format("pulling {}: {}", image, progress.summary()));
      told = now;
    }
    return true;
  };
  activity("pulling " + image);
  const platform::HttpReply reply = TRY(docker.send(request, stop));
  if (reply.ok() && progress.error().empty()) return {};
  return fail(fmt::format("the image {} is not on the node, and pulling it failed: {}", image,
                          reply.ok() ? progress.error() : docker_message(reply)),
              "check its name; if it is private or built by hand, `docker pull`, build or load it on each node");
}

}  // namespace

Result<> obtain_image(DockerApi& docker, const v1::Sandbox& sandbox, const Activity& activity,
                      const std::stop_token& stop) {
  const std::string& image = sandbox.image();
  const std::string& source = sandbox.image_source();
  if (!sandbox.image_advice().empty())
    return fail(fmt::format("the image {} is not on the node, and no registry has it", image), sandbox.image_advice());
  if (source.empty()) return pull_image(docker, image, activity, stop);

  if (!TRY(find_image(docker, source))) {
    Result<> pulled = pull_image(docker, source, activity, stop);
    if (!pulled)
      return fail(fmt::format("{} stands for {}: {}", image, source, pulled.error().cause), pulled.error().remedy);
  }
  const core::Strings name = core::split(image + ":latest", ':');
  const platform::HttpReply reply = TRY(docker.call(
      "POST", fmt::format("/images/{}/tag?repo={}&tag={}", platform::url_escape(source), name[0], name[1])));
  if (!reply.ok())
    return fail(fmt::format("Docker cannot name {} {}: {}", source, image, docker_message(reply)),
                "try `docker tag` on that node");
  return {};
}

Result<std::string> recover_image(DockerApi& docker, const std::string& name, const v1::ImagePin& pin,
                                  const Activity& activity, const std::stop_token& stop) {
  for (const std::string& candidate : {name, pin.id(), pin.digest()}) {
    if (!candidate.empty() && TRY(find_image(docker, candidate)).value_or(v1::ImagePin()).identity() == pin.identity())
      return candidate;
  }
  const Result<> pulled =
      pin.digest().empty() ? fail("no registry is known to have it") : pull_image(docker, pin.digest(), activity, stop);
  if (pulled) return pin.digest();
  return fail(fmt::format("this revision ran another image than {} stands for now, and that one is gone: {}", name,
                          pulled.error().cause),
              "load that image on the node, or run the recipe again to take the present one");
}

}  // namespace sparkd::agent
