#include "core/experiments/tuning.h"

#include <map>
#include <set>

#include "core/report/json.h"

namespace sparkd::core {
namespace {

using Config = v1::Tuning::Config;
using Tasks = std::map<uint32_t, std::vector<int>>;  // Maps each config to the indices of its batch sizes.

constexpr size_t kMaxTimings = 500'000;
constexpr uint32_t kMaxInterruptions = 2;

Tasks first_round(const v1::Tuning& tuning) {
  Tasks tasks;
  for (int number = 0; number < tuning.configs_size(); ++number) {
    const Config& config = tuning.configs(number);
    for (int batch = 0; batch < config.micros_size() && config.failure().empty(); ++batch) {
      if (config.micros(batch) == 0) tasks[number].push_back(batch);
    }
  }
  return tasks;
}

// vLLM takes the nearest entry, so each config must also run at the neighboring batch sizes.
bool can_serve(const Config& config, int batch) {
  const auto near = config.micros().begin();
  return config.failure().empty() &&
         std::all_of(near + std::max(batch - 1, 0), near + std::min(batch + 2, config.micros_size()),
                     [](float it) { return it > 0; });
}

std::vector<int> finalists(const v1::Tuning& tuning, int batch) {
  std::map<std::string, std::vector<int>> by_node;
  for (int number = 0; number < tuning.configs_size(); ++number) {
    if (can_serve(tuning.configs(number), batch)) by_node[tuning.configs(number).node()].push_back(number);
  }
  std::vector<int> chosen;
  for (auto& [node, numbers] : by_node) {
    std::ranges::stable_sort(numbers, {}, [&](int it) { return tuning.configs(it).micros(batch); });
    numbers.resize(std::min(numbers.size(), kFinalistsOfEachNode));
    chosen.insert(chosen.end(), numbers.begin(), numbers.end());
  }
  return chosen;
}

// Returns the finalists that `node` has yet to time. Another node's final timings do not count.
Tasks final_round(const v1::Tuning& tuning, const std::string& node) {
  Tasks tasks;
  for (int batch = 0; batch < tuning.batch_sizes_size(); ++batch) {
    for (const int number : finalists(tuning, batch)) {
      if (node != tuning.final_node() || tuning.configs(number).final_micros(batch) == 0)
        tasks[number].push_back(batch);
    }
  }
  return tasks;
}

std::string skip_reason(const Config& config) {
  return !config.failure().empty() || config.refusal().empty()
             ? config.failure()
             : "could not run at some batch sizes: " + config.refusal();
}

v1::Tuning::Worker& worker_on(v1::Tuning& tuning, const std::string& node) {
  auto& workers = *tuning.mutable_workers();
  const auto known = std::ranges::find(workers, node, &v1::Tuning::Worker::node);
  v1::Tuning::Worker& worker = known != workers.end() ? *known : *workers.Add();
  worker.set_node(node);
  return worker;
}

// Each line has `config`, and then `failure`, or `batch` with `micros`, with `refusal` or alone. `batch` alone is
// written before a timing, so as the last line it shows where the node was cut off. Returns whether the journal had
// anything new.
bool take_journal(v1::Tuning& tuning, const v1::Tuning::Shard& shard, std::string_view journal) {
  v1::Tuning::Worker& worker = worker_on(tuning, shard.node());
  bool progressed = false;
  Config* open = nullptr;
  for (const std::string& line : split(journal, '\n')) {
    const Json entry = Json::parse(line, nullptr, false);
    const auto number = [&](const char* key) {
      return entry.contains(key) && entry[key].is_number() ? entry[key].get<double>() : -1;
    };
    const auto index = std::ranges::find(shard.configs(), number("config"));
    if (index == shard.configs().end()) continue;
    Config& config = *tuning.mutable_configs(static_cast<int>(*index));
    const auto batch = std::ranges::find(tuning.batch_sizes(), number("batch"));
    open = nullptr;
    worker.set_seconds(worker.seconds() + std::max(number("seconds"), 0.0));
    if (entry.contains("failure") && entry["failure"].is_string()) {
      config.set_failure(fmt::format("{:.200}", printable("failed: " + entry["failure"].get<std::string>())));
      progressed = true;
    } else if (entry.contains("refusal") && entry["refusal"].is_string() && batch != tuning.batch_sizes().end()) {
      config.set_refusal(fmt::format("{:.200}", printable(entry["refusal"].get<std::string>())));
      config.set_micros(static_cast<int>(batch - tuning.batch_sizes().begin()), -1);
      progressed = true;
    } else if (const auto micros = static_cast<float>(number("micros"));
               batch != tuning.batch_sizes().end() && micros > 0) {
      (shard.final() ? config.mutable_final_micros() : config.mutable_micros())
          ->Set(static_cast<int>(batch - tuning.batch_sizes().begin()), micros);
      if (!shard.final()) config.set_node(shard.node());
      if (!shard.final()) worker.set_timings(worker.timings() + 1);
      progressed = true;
    } else if (!entry.contains("innocent")) {
      open = &config;
    }
  }
  if (open == nullptr) return progressed;
  open->set_interruptions(open->interruptions() + 1);
  if (open->interruptions() < kMaxInterruptions) return progressed;
  open->set_failure("failed: its node or its job ended twice while it was timed");
  return true;
}

}  // namespace

Result<> read_tuning_plan(std::string_view json, v1::Tuning& tuning) try {
  const Json plan = Json::parse(json);
  v1::Tuning read = tuning;
  read.set_file_name(printable(plan.at("name").get<std::string>()));
  read.set_dtype(plan.at("dtype").get<std::string>());
  read.set_triton_version(plan.at("triton_version").get<std::string>());
  read.set_sound_config(plan.at("sound"));
  for (const uint32_t size : plan.at("batch_sizes").get<std::set<uint32_t>>()) read.add_batch_sizes(size);
  const size_t timings = plan.at("configs").size() * read.batch_sizes_size();
  if (timings == 0 || timings > kMaxTimings)
    return fail(fmt::format("the tuner wants {} timings, and the limit is {}", timings, kMaxTimings),
                "give fewer --batch-sizes");
  for (const Json& entry : plan["configs"]) {
    Config& config = *read.add_configs();
    config.set_json(dump(entry, -1));
    config.mutable_micros()->Resize(read.batch_sizes_size(), 0);
    config.mutable_final_micros()->Resize(read.batch_sizes_size(), 0);
  }
  read.set_config_count(read.configs_size());
  tuning = std::move(read);
  return {};
} catch (const Json::exception& error) {
  return fail(fmt::format("the tuner's plan cannot be read: {}", error.what()),
              "give the benchmark_moe.py of the image's vLLM with --tuner");
}

bool takes_shard(const v1::Tuning& tuning, const std::string& node) {
  const auto worker = std::ranges::find(tuning.workers(), node, &v1::Tuning::Worker::node);
  return std::ranges::count(tuning.shards(), node, &v1::Tuning::Shard::node) == 0 &&
         (worker == tuning.workers().end() || worker->barren_shards() < kMaxEmptyShards);
}

std::optional<v1::Tuning::Shard> next_shard(const v1::Tuning& tuning, const std::string& node, size_t nodes) {
  v1::Tuning::Shard shard;
  shard.set_node(node);
  Tasks tasks = first_round(tuning);
  size_t size = std::min(kMaxShardSize, (tasks.size() + nodes - 1) / std::max<size_t>(nodes, 1));
  if (tasks.empty() && tuning.shards().empty() && !is_timed(tuning)) {
    shard.set_final(true);
    tasks = final_round(tuning, node);
    size = tasks.size();
  }
  for (const v1::Tuning::Shard& other : tuning.shards()) {
    for (const uint32_t number : other.configs()) tasks.erase(number);
  }
  for (auto task = tasks.begin(); task != tasks.end() && size > 0; ++task, --size) shard.add_configs(task->first);
  return shard.configs().empty() ? std::nullopt : std::optional(shard);
}

std::string begin_shard(v1::Tuning& tuning, const v1::Tuning::Shard& shard, const std::string& node_name) {
  if (shard.final() && tuning.final_node() != shard.node()) {
    for (Config& config : *tuning.mutable_configs()) std::ranges::fill(*config.mutable_final_micros(), 0);
    tuning.set_final_node(shard.node());
  }
  Tasks tasks = shard.final() ? final_round(tuning, shard.node()) : first_round(tuning);
  Json list = Json::array();
  for (const uint32_t number : shard.configs())
    list.push_back(
        {{"config", number}, {"batches", list_of(tasks[number], [&](int it) { return tuning.batch_sizes(it); })}});
  *tuning.add_shards() = shard;
  tuning.set_shards_begun(tuning.shards_begun() + 1);
  worker_on(tuning, shard.node()).set_name(node_name);
  return dump({{"tasks", list},
               {"final", shard.final()},
               {"name", tuning.file_name()},
               {"dtype", tuning.dtype()},
               {"triton_version", tuning.triton_version()},
               {"sound", tuning.sound_config()}},
              -1);
}

void end_shard(v1::Tuning& tuning, const std::string& job, std::string_view journal, const v1::Fault& fault) {
  auto& shards = *tuning.mutable_shards();
  const auto found = std::ranges::find(shards, job, &v1::Tuning::Shard::job);
  if (found == shards.end()) return;
  const v1::Tuning::Shard shard = std::move(*found);
  shards.erase(found);
  const bool progressed = take_journal(tuning, shard, journal);
  v1::Tuning::Worker& worker = worker_on(tuning, shard.node());
  worker.set_barren_shards(progressed ? 0 : worker.barren_shards() + 1);
  *worker.mutable_fault() = fault;
}

bool is_timed(const v1::Tuning& tuning) {
  return tuning.shards().empty() && first_round(tuning).empty() && final_round(tuning, tuning.final_node()).empty();
}

Result<std::string> tuned_content(const v1::Tuning& tuning) {
  if (!is_timed(tuning) || tuning.configs().empty())
    return fail("the tuning is not complete", "run `sparkd tune resume` with its name");
  Json file{{"triton_version", tuning.triton_version()}};
  for (int batch = 0; batch < tuning.batch_sizes_size(); ++batch) {
    const std::vector<int> best = finalists(tuning, batch);
    if (best.empty())
      return fail(fmt::format("no config runs at and around batch size {}, so nothing is published; the first {}",
                              tuning.batch_sizes(batch), skip_reason(tuning.configs(0))),
                  "if memory ran out, give smaller --batch-sizes");
    const int winner = std::ranges::min(best, {}, [&](int it) { return tuning.configs(it).final_micros(batch); });
    file[std::to_string(tuning.batch_sizes(batch))] = Json::parse(tuning.configs(winner).json());
  }
  return dump(file, 4) + "\n";
}

void finish_tuning(v1::Tuning& tuning, const std::string& digest) {
  constexpr size_t kMaxReasons = 5;
  std::map<std::string, size_t> counts;
  for (const Config& config : tuning.configs()) {
    const std::string reason = skip_reason(config);
    if (reason.empty()) continue;
    tuning.set_skipped_configs(tuning.skipped_configs() + 1);
    ++counts[counts.contains(reason) || counts.size() < kMaxReasons ? reason : "failed otherwise"];
  }
  for (const auto& [failure, count] : counts)
    tuning.add_notes(fmt::format("{} {}", count_of(count, "config"), failure));
  tuning.set_digest(digest);
  tuning.clear_configs();
}

void add_progress(const v1::Tuning& tuning, v1::ExperimentStatus& status) {
  uint64_t left = 0;
  for (const Config& config : tuning.configs())
    left += config.failure().empty() ? std::ranges::count(config.micros(), 0.0F) : 0;
  status.set_total(uint64_t{tuning.config_count()} * tuning.batch_sizes_size());
  status.set_done(status.total() - left);
  double seconds = 0;
  for (const v1::Tuning::Worker& worker : tuning.workers()) seconds += worker.seconds();
  if (status.done() == 0 || left == 0) return;
  status.set_seconds_left(seconds / static_cast<double>(status.done()) * static_cast<double>(left) /
                          std::max(tuning.shards_size(), 1));
}

}  // namespace sparkd::core
