#pragma once

#include <map>
#include <optional>
#include <string>

#include "cli/connection/client.h"
#include "cli/parser/options.h"
#include "cli/progress/experiments.h"
#include "core/experiments/orders.h"

// The options that say what `bench` and `tune` measure, and the points that they come to. Main thread only.
namespace sparkd::cli {

struct PromptOptions : Options {
  OptionalText file =
      option("--prompts", "FILE", "Ask your own prompts, and count the details that the answers contain");
  Number repeats = number("--repeats", "N", {1, 1000}, "How often each of them is asked (default: 10)");
};

struct MeasureOptions : Options {
  Text tool = text("--tool", "llama-benchy|vllm", "What measures: llama-benchy (the default), or `vllm bench serve`");
  Text profile = text("--profile", "arena|sharegpt",
                      "Spark Arena's settings, or ShareGPT's prompts, in place of the recipe's `benchmark`");
  List prompt_tokens = repeatable("--prompt-tokens", "N,N", "Sizes of the prompt (llama-benchy's --pp)");
  List reply_tokens = repeatable("--reply-tokens", "N,N", "Sizes of the reply (llama-benchy's --tg)");
  OptionalText tg = option("--tg", "N,N", "");  // Parsed only to name our flag for it.
  List depth = repeatable("--depth", "N,N", "Tokens of context ahead of the prompt");
  List concurrency = repeatable("--concurrency", "N,N", "Requests at once");
  Flag knee = flag("--knee", "Stop raising concurrency once a step gains less than 10%");
  Flag prefix_caching = flag("--prefix-caching", "Load the context first, and measure the prompt on top of it");
  List requests = repeatable("--requests", "N", "How many `vllm bench serve` sends in a run");
  List runs = repeatable("--runs", "N", "How often each test is run (default: 3)");
  Number timeout_s = duration("--timeout", "Give a point up after so long, such as 30m");
  OptionalText book =
      option("--book", "FILE", "The text that llama-benchy takes its prompts from (default: it downloads one)");
  Text tool_image =
      text("--tool-image", "IMAGE", "Run the tool in this image (default: the engine's, if that has Python)");
  PromptOptions prompts = include<PromptOptions>();
};

// Gives each variant the points that the options ask for, and holds the files that those points need.
class PointPlanner {
 public:
  // `tool_arguments` are the words after `--`.
  static Result<PointPlanner> read(const MeasureOptions& options, const ResultOptions& format,
                                   const core::Strings& tool_arguments);
  // Plans only the point that asks the user's own prompts, if there are any.
  static Result<PointPlanner> read_prompts(const PromptOptions& options, uint32_t timeout_s = 0);
  // `block` is the recipe's `benchmark`, or null.
  Result<> add_points(const core::Value* block, v1::Variant& variant);
  Result<> upload(const Client& client) const { return client.put_blobs(blobs_); }

 private:
  v1::Blob keep(const std::string& name, std::string content);

  std::optional<core::BenchRequest> request_;
  std::optional<v1::Blob> book_;
  std::optional<v1::Point::Order> prompts_;
  std::map<std::string, std::string> blobs_;  // By digest.
  core::Strings warned_;
};

// llama-benchy calls the prompt's size --pp. This changes the parameter so that such a value gets advice.
void advise_on_prompt_size(Parameter& pipeline_parallelism);

}  // namespace sparkd::cli
