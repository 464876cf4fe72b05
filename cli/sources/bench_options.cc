#include "cli/sources/bench_options.h"

#include "cli/output/terminal.h"
#include "cli/user_files.h"
#include "core/experiments/prompts.h"
#include "core/recipe/encoding.h"
#include "core/recipe/yaml.h"
#include "platform/crypto.h"

namespace sparkd::cli {
namespace {

constexpr uint32_t kUsualRepeats = 10;
constexpr uint32_t kMostRepeats = 1000;

}  // namespace

std::vector<Parameter> prompt_parameters() {
  return {{"--prompts", "FILE", "Ask your own prompts, and count the details that the answers contain"},
          {"--repeats", "N", "How often each of them is asked (default: 10)"}};
}

std::vector<Parameter> measure_parameters() {
  std::vector<Parameter> parameters{
      {"--tool", "llama-benchy|vllm", "What measures: llama-benchy (the default), or `vllm bench serve`"},
      {"--profile", "arena|sharegpt",
       "Spark Arena's settings, or ShareGPT's prompts, in place of the recipe's `benchmark`"},
      {"--prompt-tokens", "N,N", "Sizes of the prompt (llama-benchy's --pp)"},
      {"--reply-tokens", "N,N", "Sizes of the reply (llama-benchy's --tg)"},
      {"--tg", "N,N", ""},
      {"--depth", "N,N", "Tokens of context ahead of the prompt"},
      {"--concurrency", "N,N", "Requests at once"},
      {"--knee", "", "Stop raising concurrency once a step gains less than 10%"},
      {"--prefix-caching", "", "Load the context first, and measure the prompt on top of it"},
      {"--requests", "N", "How many `vllm bench serve` sends in a run"},
      {"--runs", "N", "How often each test is run (default: 3)"},
      {"--timeout", "TIME", "Give a point up after so long, such as 30m"},
      {"--book", "FILE", "The text that llama-benchy takes its prompts from (default: it downloads one)"},
      {"--tool-image", "IMAGE", "Run the tool in this image (default: the engine's, if that has Python)"}};
  for (Parameter& parameter : prompt_parameters()) parameters.push_back(std::move(parameter));
  return parameters;
}

Result<Orders> Orders::read_prompts(const Arguments& arguments) {
  Orders orders;
  if (!arguments.has("--prompts"))
    return arguments.has("--repeats") ? bad_input("--repeats is for --prompts", "for a benchmark, give --runs")
                                      : Result<Orders>(orders);
  const Path file = arguments.text("--prompts");
  const auto read_document = [&](const std::string& path) {
    return platform::read_file(file.parent_path() / path, core::kLargestPrompts);
  };
  core::Strings warnings;
  const std::string compiled =
      TRY(core::compile_prompts(TRY(read_input(file, 2 * core::kLargestYaml)), file, read_document, warnings));
  for (const std::string& warning : warnings) warn(warning);
  v1::Point::Order order;
  order.set_tool(v1::Point::PROMPTS);
  order.set_concurrency(1);
  order.set_runs(TRY(arguments.number("--repeats", 1, kMostRepeats)).value_or(kUsualRepeats));
  order.set_timeout_s(TRY(arguments.seconds("--timeout")));
  *order.add_files() = orders.keep("prompts.json", compiled);
  orders.prompts_ = order;
  return orders;
}

Result<Orders> Orders::read(const Arguments& arguments) {
  constexpr int64_t kMostStages = 16;
  if (core::to_integer(arguments.text("--pp")) > kMostStages)
    return bad_input("--pp is pipeline parallelism here, as for `sparkd run`",
                     "for the prompt's size, write --prompt-tokens");
  if (arguments.has("--tg")) return bad_input("--tg is llama-benchy's name", "write --reply-tokens");
  if (arguments.json() && arguments.has("--csv"))
    return bad_input("--json and --csv contradict each other", "leave one out");
  Orders orders = TRY(read_prompts(arguments));
  const uint32_t timeout_s = TRY(arguments.seconds("--timeout"));
  orders.wish_ = {arguments.text("--tool"),
                  arguments.text("--profile"),
                  arguments.all("--prompt-tokens"),
                  arguments.all("--reply-tokens"),
                  arguments.all("--depth"),
                  arguments.all("--concurrency"),
                  arguments.all("--requests"),
                  arguments.all("--runs"),
                  arguments.has("--prefix-caching"),
                  timeout_s,
                  arguments.rest};
  if (!arguments.has("--book")) return orders;
  const std::string file = arguments.text("--book");
  const std::string text = TRY(core::decode_text(TRY(read_input(file, core::kLargestPrompts)), file));
  if (core::trim(text).empty()) return bad_input("the book is empty", "give any long text", file);
  orders.book_ = orders.keep("book.txt", text);
  return orders;
}

Result<> Orders::add_points(const core::Value* block, v1::Variant& variant) {
  core::Strings warnings;
  std::vector<v1::Point::Order> orders;
  if (wish_) orders = TRY(core::plan_orders(*wish_, block, warnings));
  for (const std::string& warning : warnings) {
    if (!core::has(warned_, warning)) warn(warned_.emplace_back(warning));
  }
  for (v1::Point::Order& order : orders) {
    if (book_ && order.tool() == v1::Point::LLAMA_BENCHY) *order.add_files() = *book_;
    *variant.add_points()->mutable_order() = order;
  }
  if (prompts_) *variant.add_points()->mutable_order() = *prompts_;
  return {};
}

Result<> Orders::upload(const Client& client) const {
  for (const std::string& content : files_) TRY(client.put_blob(content));
  return {};
}

v1::Blob Orders::keep(const std::string& name, std::string content) {
  v1::Blob blob;
  blob.set_name(name);
  blob.set_digest(platform::sha256_hex(content));
  files_.push_back(std::move(content));
  return blob;
}

}  // namespace sparkd::cli
