#include "cli/verbs/bench_options.h"

#include "cli/input/user_files.h"
#include "cli/output/terminal.h"
#include "core/experiments/prompts.h"
#include "core/recipe/encoding.h"
#include "core/recipe/yaml.h"
#include "platform/crypto.h"

namespace sparkd::cli {

Result<PointPlanner> PointPlanner::read_prompts(const PromptOptions& options, uint32_t timeout_s) {
  constexpr uint32_t kDefaultRepeats = 10;
  PointPlanner planner;
  if (!options.file)
    return options.repeats ? bad_input("--repeats is for --prompts", "for a benchmark, give --runs")
                           : Result<PointPlanner>(planner);
  const Path file = *options.file;
  const auto read_document = [&](const std::string& path) {
    return platform::read_file(file.parent_path() / path, core::kMaxPromptsBytes);
  };
  core::Strings warnings;
  const std::string compiled =
      TRY(core::compile_prompts(TRY(read_input(file, 2 * core::kMaxYamlBytes)), file, read_document, warnings));
  for (const std::string& warning : warnings) warn(warning);
  v1::Point::Order order;
  order.set_tool(v1::Point::PROMPTS);
  order.set_concurrency(1);
  order.set_runs(options.repeats.value_or(kDefaultRepeats));
  order.set_timeout_s(timeout_s);
  *order.add_files() = planner.keep("prompts.json", compiled);
  planner.prompts_ = order;
  return planner;
}

Result<PointPlanner> PointPlanner::read(const MeasureOptions& options, const ResultOptions& format,
                                        const core::Strings& tool_arguments) {
  if (options.tg) return bad_input("--tg is llama-benchy's name", "write --reply-tokens");
  if (format.json && format.csv) return bad_input("--json and --csv contradict each other", "leave one out");
  const uint32_t timeout_s = options.timeout_s.value_or(0);
  PointPlanner planner = TRY(read_prompts(options.prompts, timeout_s));
  planner.request_ = {options.tool,           options.profile,     options.prompt_tokens, options.reply_tokens,
                      options.depth,          options.concurrency, options.requests,      options.runs,
                      options.prefix_caching, timeout_s,           tool_arguments};
  if (!options.book) return planner;
  const std::string file = *options.book;
  const std::string text = TRY(core::decode_text(TRY(read_input(file, core::kMaxPromptsBytes)), file));
  if (core::trim(text).empty()) return bad_input("the book is empty", "give any long text", file);
  planner.book_ = planner.keep("book.txt", text);
  return planner;
}

Result<> PointPlanner::add_points(const core::Value* block, v1::Variant& variant) {
  core::Strings warnings;
  std::vector<v1::Point::Order> orders;
  if (request_) orders = TRY(core::plan_orders(*request_, block, warnings));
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

v1::Blob PointPlanner::keep(const std::string& name, std::string content) {
  v1::Blob blob;
  blob.set_name(name);
  blob.set_digest(platform::sha256_hex(content));
  blobs_[blob.digest()] = std::move(content);
  return blob;
}

void advise_on_prompt_size(Parameter& pipeline_parallelism) {
  pipeline_parallelism.store = [store = pipeline_parallelism.store](const core::Strings& words) -> Result<> {
    constexpr int64_t kMaxStages = 16;
    if (core::to_integer(words.back()) <= kMaxStages) return store(words);
    return bad_input("--pp is pipeline parallelism here, as for `sparkd run`",
                     "for the prompt's size, write --prompt-tokens");
  };
}

}  // namespace sparkd::cli
