#include "core/experiments/orders.h"

#include <map>

#include "core/experiments/experiment.h"
#include "core/model/secrets.h"
#include "core/recipe/json.h"
#include "core/recipe/reader.h"
#include "core/shell/scan.h"

namespace sparkd::core {
namespace {

using Tool = v1::Point::Tool;
using Flags = std::map<std::string, Strings>;

constexpr uint32_t kDefaultRuns = 3;
constexpr int64_t kMaxNumber = 100'000'000;

// One tool's names for the common flags. `axes` are the flags that get a job for each value.
struct Dialect {
  const char* prompt_tokens;
  const char* generated_tokens;
  const char* concurrency;
  Strings axes;
  Strings numbers;
};

Dialect dialect_of(Tool tool) {
  if (tool == v1::Point::LLAMA_BENCHY)
    return {"--pp", "--tg", "--concurrency", {"--depth"}, words_of("--pp --tg --depth --concurrency --runs")};
  return {"--random-input-len", "--random-output-len", "--max-concurrency",
          words_of("--random-input-len --random-output-len"),
          words_of("--random-input-len --random-output-len --max-concurrency --num-prompts --runs")};
}

// Returns whether sparkd sets the flag itself.
bool is_reserved(const std::string& flag) {
  return has(words_of("--base-url --host --port --format --save-result --result-dir --result-filename --append-result "
                      "--emit-progress --api-key"),
             flag);
}

Result<Tool> parse_tool(const std::string& name) {
  const std::string plain = replace_all(replace_all(lower(name), "_", "-"), " ", "-");
  if (plain == "llama-benchy") return v1::Point::LLAMA_BENCHY;
  if (has(words_of("vllm vllm-bench vllm-bench-serve"), plain)) return v1::Point::VLLM_BENCH;
  return bad_input(fmt::format("there is no tool `{}`", name), "give llama-benchy or vllm");
}

// A flag that comes again adds to its values.
Result<Flags> parse_flags(const Strings& words) {
  Flags flags;
  std::string flag;
  for (const std::string& word : words) {
    if (!word.starts_with("--") && flag.empty())
      return bad_input(fmt::format("`{}` follows no flag", word), "after `--`, write the tool's own flags");
    if (!word.starts_with("--")) {
      flags[flag].push_back(word);
      continue;
    }
    flag = replace_all(word.substr(0, word.find('=')), "_", "-");
    if (is_reserved(flag))
      return bad_input(
          fmt::format("sparkd gives the tool its {}", flag),
          flag == "--api-key" ? "a deployment's key is known; for a URL, pass -e OPENAI_API_KEY=KEY" : "leave it out");
    Strings& values = flags[flag];
    if (flag.size() < word.size()) values.push_back(word.substr(flag.size() + 1));
  }
  for (const std::string& header : flags.contains("--header") ? flags["--header"] : Strings()) {
    const std::string name = lower(replace_all(header.substr(0, header.find('=')), "-", "_"));
    if (contains(name, "authorization") || is_secret_variable(name))
      return bad_input("the header is a secret, and the tool's flags are shown in its results",
                       "pass -e OPENAI_API_KEY=KEY", "--header");
  }
  return flags;
}

struct Base {
  Tool tool = v1::Point::LLAMA_BENCHY;
  Flags flags;
  std::vector<Flags> schedule;
  uint32_t timeout_s = 0;
};

Result<Base> read_profile(const std::string& name) {
  const auto base = [](Tool tool, const char* flags) { return Base{tool, *parse_flags(words_of(flags))}; };
  if (name == "arena" || name == "spark-arena-v2")
    return base(v1::Point::LLAMA_BENCHY,
                "--pp 2048 --tg 128 --depth 0 4096 8192 16384 32768 65535 100000 "
                "--concurrency 1 2 5 10 --enable-prefix-caching");
  if (name == "sharegpt") return base(v1::Point::VLLM_BENCH, "--dataset-name sharegpt");
  return bad_input(fmt::format("there is no profile `{}`", name), "give arena or sharegpt", "--profile");
}

// Turns a recipe's keys into flags, as sparkrun does.
void add_members(const std::vector<Value>& members, Flags& flags) {
  for (const Value& member : members) {
    std::string flag = "--" + replace_all(member.key, "_", "-");
    if (flag == "--prefix-caching") flag = "--enable-prefix-caching";
    if (is_reserved(flag) || flag == "--model" || flag == "--framework-pinned-version") continue;
    flags.erase(flag);
    if (member.is_null() || (member.kind == Value::Kind::kBool && !member.truthy())) continue;
    Strings& values = flags[flag];
    if (member.is_scalar() && member.kind != Value::Kind::kBool) values.push_back(member.text);
    if (member.kind == Value::Kind::kMap && flag != "--extra-body") values.push_back(json_text(member));
    for (const Value& item : member.items) {
      if (member.kind == Value::Kind::kList) values.push_back(python_text(item));
      if (member.kind == Value::Kind::kMap && flag == "--extra-body")
        values.push_back(item.key + "=" + json_text(item));
    }
  }
}

// An unknown key only gets a warning, since a later version of the tool may have it.
void warn_of_typos(const std::vector<Value>& members, Strings& warnings) {
  static const Strings known = words_of(
      "framework args timeout schedule category metadata pp tg depth runs concurrency prefix_caching "
      "enable_prefix_caching exact_tg no_cache no_warmup skip_coherence latency_mode tokenizer extra_body book_url "
      "num_prompts max_concurrency dataset_name");
  for (const Value& member : members) {
    const std::string key = replace_all(member.key, "-", "_");
    if (const std::string meant = has(known, key) ? "" : did_you_mean(key, known); !meant.empty())
      warnings.push_back(fmt::format("{}: `{}` goes to the tool as a flag{}", member.place(), member.key, meant));
  }
}

Result<Base> read_block(const Value& block, Strings& warnings) {
  Reader reader = TRY(Reader(block, warnings).open(block));
  Base base;
  base.tool = TRY(at(reader.place("framework"), parse_tool(TRY(reader.text("framework")).value_or("llama-benchy"))));
  base.timeout_s = TRY(reader.seconds("timeout")).value_or(0);
  std::vector<Value> loose = block.items;
  std::erase_if(loose, [](const Value& it) {
    return has(words_of("framework args timeout schedule category metadata"), it.key);
  });
  std::ranges::copy(TRY(reader.map("args")).members(), std::back_inserter(loose));
  warn_of_typos(loose, warnings);
  add_members(loose, base.flags);
  for (const Value* entry : reader.items("schedule"))
    add_members(TRY(reader.open(*entry)).members(), base.schedule.emplace_back());
  return base;
}

Result<Base> choose_base(const BenchRequest& request, const Value* block, Strings& warnings) {
  const std::optional<Tool> tool =
      request.tool.empty() ? std::optional<Tool>() : TRY(at("--tool", parse_tool(request.tool)));
  if (!request.profile.empty()) {
    Base base = TRY(read_profile(request.profile));
    if (tool.value_or(base.tool) == base.tool) return base;
    return bad_input(fmt::format("the profile {} is for {}", request.profile, name_of(base.tool)), "leave out --tool");
  }
  if (block == nullptr || block->is_null()) return Base{tool.value_or(v1::Point::LLAMA_BENCHY)};
  Result<Base> base = read_block(*block, warnings);
  if (!tool || (base && base->tool == *tool)) return base;
  warnings.push_back(fmt::format("{}: `benchmark` is not for {}, and is left out", block->place(), name_of(*tool)));
  return Base{*tool};
}

Result<Flags> flags_of(const BenchRequest& request, Tool tool) {
  const Dialect dialect = dialect_of(tool);
  if (tool == v1::Point::VLLM_BENCH && (!request.depths.empty() || request.prefix_caching))
    return bad_input("--depth and --prefix-caching are for llama-benchy", "for vllm, write `-- --random-prefix-len N`");
  if (tool == v1::Point::LLAMA_BENCHY && !request.requests.empty())
    return bad_input("--requests is for `vllm bench serve`", "add --tool vllm, or give --runs");
  Flags flags{{dialect.prompt_tokens, request.prompt_tokens},
              {dialect.generated_tokens, request.generated_tokens},
              {dialect.concurrency, request.concurrency},
              {"--depth", request.depths},
              {"--num-prompts", request.requests},
              {"--runs", request.runs}};
  std::erase_if(flags, [](const auto& it) { return it.second.empty(); });
  if (request.prefix_caching) flags["--enable-prefix-caching"];
  for (auto& [flag, values] : TRY(parse_flags(request.args))) flags[flag] = std::move(values);
  return flags;
}

// Validates the values, and leaves them sorted and without repeats.
Result<> check_numbers(const std::string& flag, Strings& values) {
  std::set<int64_t> numbers;
  const int64_t lowest = flag == "--depth" ? 0 : 1;
  for (const std::string& value : split(join(values, ","), ',')) {
    const int64_t number = to_integer(trim(value)).value_or(-1);
    if (number < lowest || number > kMaxNumber)
      return bad_input(fmt::format("`{}` is not a number from {} to {}", value, lowest, kMaxNumber),
                       "give whole numbers, separated by commas", flag);
    numbers.insert(number);
  }
  if (numbers.size() > 1 && (flag == "--runs" || flag == "--num-prompts"))
    return bad_input("it takes one number", "give one", flag);
  values.clear();
  for (const int64_t number : numbers) values.push_back(std::to_string(number));
  return {};
}

Strings words_for(const Flags& flags) {
  Strings words;
  for (const auto& [flag, values] : flags) {
    words.push_back(flag);
    for (const std::string& value : values) {
      if (flag == "--extra-body" && words.back() != flag) words.push_back(flag);  // Each use takes one value.
      words.push_back(value);
    }
  }
  return words;
}

Result<std::vector<Flags>> expand(Flags flags, const Dialect& dialect) {
  for (auto& [flag, values] : flags) {
    if (has(dialect.numbers, flag)) TRY(check_numbers(flag, values));
  }
  Strings axes = dialect.axes;
  axes.emplace_back(dialect.concurrency);
  std::vector<Flags> all{flags};
  for (const std::string& axis : axes) {
    if (!flags.contains(axis)) continue;
    if (all.size() * flags[axis].size() > kMaxPoints)
      return bad_input(fmt::format("there are more than {} points", kMaxPoints), "give fewer values", axis);
    for (const Flags& each : std::exchange(all, {})) {
      for (const std::string& value : flags[axis]) all.emplace_back(each)[axis] = {value};
    }
  }
  return all;
}

v1::Point::Order order_for(Flags flags, Tool tool) {
  const auto number = [&](const char* flag, uint32_t otherwise) {
    return flags.contains(flag) ? static_cast<uint32_t>(*to_integer(flags[flag].front())) : otherwise;
  };
  const char* concurrency = dialect_of(tool).concurrency;
  v1::Point::Order order;
  order.set_tool(tool);
  order.set_runs(number("--runs", kDefaultRuns));
  order.set_concurrency(number(concurrency, tool == v1::Point::LLAMA_BENCHY ? 1 : 0));
  flags.erase("--runs");
  for (const std::string& word : words_for(flags)) order.add_args(word);
  flags.erase(concurrency);
  order.set_series(join(words_for(flags), " "));
  return order;
}

}  // namespace

const char* name_of(v1::Point::Tool tool) {
  return tool == v1::Point::LLAMA_BENCHY ? "llama-benchy"
         : tool == v1::Point::VLLM_BENCH ? "vllm bench serve"
         : tool == v1::Point::LOAD       ? "load"
                                         : "prompts";
}

Result<std::vector<v1::Point::Order>> plan_orders(const BenchRequest& request, const Value* block, Strings& warnings) {
  Base base = TRY(choose_base(request, block, warnings));
  const Flags own = TRY(flags_of(request, base.tool));
  if (base.schedule.empty()) base.schedule.emplace_back();
  std::vector<v1::Point::Order> orders;
  std::set<std::string> seen;
  for (const Flags& entry : base.schedule) {
    Flags flags = own;
    flags.insert(entry.begin(), entry.end());
    flags.insert(base.flags.begin(), base.flags.end());
    for (const Flags& each : TRY(expand(flags, dialect_of(base.tool)))) {
      v1::Point::Order order = order_for(each, base.tool);
      order.set_timeout_s(request.timeout_s > 0 ? request.timeout_s : base.timeout_s);
      if (orders.size() <= kMaxPoints && seen.insert(describe(order)).second) orders.push_back(std::move(order));
    }
  }
  return orders;
}

std::string describe(const v1::Point::Order& order) {
  std::string text = name_of(order.tool());
  for (const std::string& word : order.args()) text += " " + shell_quote(word);
  return text;
}

}  // namespace sparkd::core
