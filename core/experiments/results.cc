#include "core/experiments/results.h"

#include <numeric>

#include "core/experiments/compare.h"
#include "core/report/json.h"
#include "core/text/text.h"

namespace sparkd::core {
namespace {

constexpr const char* kLateToken = "a reasoning parser holds back the first tokens, so this may be too high";
constexpr const char* kNoTime = "the tokens came all at once, as when a reasoning parser holds them back";
constexpr const char* kChunks = "a reasoning parser changes when tokens are sent; /v1/completions has none";

void add_figure(v1::Row& row, const std::string& name, const std::vector<double>& samples) {
  if (samples.empty()) return;
  const Summary summary = summary_of(samples);
  v1::Figure& figure = *row.add_figures();
  figure.set_name(name);
  figure.mutable_samples()->Assign(samples.begin(), samples.end());
  figure.set_mean(summary.mean);
  figure.set_deviation(summary.deviation);
}

void doubt(v1::Row& row, std::string_view part_of_name, const char* why) {
  for (v1::Figure& figure : *row.mutable_figures()) {
    if (contains(figure.name(), part_of_name)) figure.set_doubt(why);
  }
}

v1::Row row_for(const v1::Point& point, const std::string& test) {
  v1::Row row;
  row.set_test(test);
  row.set_concurrency(point.order().concurrency());
  return row;
}

// `names` alternates between the tool's name for a figure and ours.
v1::Row benchy_row(const Json& run, v1::Row row, std::string_view names) {
  const Strings words = words_of(names);
  for (size_t at = 0; at < words.size(); at += 2) {
    if (!run.contains(words[at]) || run[words[at]].is_null()) continue;
    const Json& metric = run[words[at]];
    v1::Figure& figure = *row.add_figures();
    figure.set_name(words[at + 1]);
    figure.set_mean(metric.at("mean"));
    figure.set_deviation(metric.at("std"));
    for (const Json& sample : metric.at("values")) figure.add_samples(sample);
  }
  return row;
}

void read_benchy(const Json& report, Reasoning reasoning, v1::Point& point) {
  for (const Json& run : report.at("benchmarks")) {
    const int64_t depth = run.at("context_size");
    const auto row = [&](const char* kind, int64_t tokens) {
      return row_for(point, (run.at("is_context_prefill_phase") == true ? fmt::format("ctx_{}", kind)
                                                                        : fmt::format("{}{}", kind, tokens)) +
                                (depth > 0 ? fmt::format(" @ d{}", depth) : ""));
    };
    v1::Row prefill = benchy_row(run, row("pp", run.at("prompt_size")),
                                 "pp_throughput tokens_per_second pp_req_throughput tokens_per_second_per_request "
                                 "ttfr ttfr_ms est_ppt est_ppt_ms e2e_ttft e2e_ttft_ms");
    v1::Row decode =
        benchy_row(run, row("tg", run.at("response_size")),
                   "tg_throughput tokens_per_second tg_req_throughput tokens_per_second_per_request "
                   "peak_throughput peak_tokens_per_second peak_req_throughput peak_tokens_per_second_per_request");
    decode.set_generates(find_figure(decode, "tokens_per_second") != nullptr);
    const v1::Figure* response = find_figure(prefill, "ttfr_ms");
    const v1::Figure* token = find_figure(prefill, "e2e_ttft_ms");
    if (reasoning != Reasoning::kUnparsed && response != nullptr && token != nullptr &&
        token->mean() > 1.05 * response->mean())
      doubt(prefill, "e2e_ttft", kLateToken);
    if (response != nullptr && !decode.generates() && run.at("response_size") > 1) {
      doubt(decode, "", kNoTime);
      point.add_notes(fmt::format("{} has no rate: the reply was one token or one piece{}", decode.test(),
                                  reasoning == Reasoning::kUnparsed
                                      ? "; try `-- --exact-tg`"
                                      : ", as when a reasoning parser holds tokens back"));
    }
    for (const v1::Row* each : {&prefill, &decode}) {
      if (!each->figures().empty()) *point.add_rows() = *each;
    }
  }
}

std::string vllm_test(const v1::Point::Order& order) {
  const auto value = [&](const char* flag, const std::string& otherwise) {
    const auto found = std::ranges::find(order.args(), flag);
    return std::distance(found, order.args().end()) > 1 ? *std::next(found) : otherwise;
  };
  const std::string dataset = value("--dataset-name", "random");
  return dataset != "random"
             ? dataset
             : fmt::format("random {}+{}", value("--random-input-len", "1024"), value("--random-output-len", "128"));
}

void read_vllm(const Json& runs, Reasoning reasoning, v1::Point& point) {
  v1::Row row = row_for(point, vllm_test(point.order()));
  bool chats = false;
  bool timeless = false;
  for (const std::string& name :
       words_of("output_throughput total_token_throughput request_throughput max_output_tokens_per_s completed failed "
                "duration total_input_tokens total_output_tokens mean_ttft_ms median_ttft_ms p99_ttft_ms mean_tpot_ms "
                "median_tpot_ms p99_tpot_ms mean_itl_ms median_itl_ms p99_itl_ms spec_decode_acceptance_rate "
                "spec_decode_acceptance_length")) {
    std::vector<double> samples;
    for (const Json& run : runs) {
      if (run.at("completed") == 0) continue;
      if (run.contains(name) && run[name].is_number()) samples.push_back(run[name]);
      chats = chats || contains(run.value("backend", ""), "chat");
      timeless =
          timeless || (run.value("median_tpot_ms", 1.0) < 0.01 && run.at("total_output_tokens") > run.at("completed"));
    }
    add_figure(row, name, samples);
  }
  if (row.figures().empty()) return;
  row.set_generates(row.figures(0).name() == "output_throughput");
  for (const char* latency : {"_ttft_", "_tpot_", "_itl_"}) {
    if (timeless || (chats && reasoning == Reasoning::kParsed)) doubt(row, latency, timeless ? kNoTime : kChunks);
  }
  *point.add_rows() = row;
}

// An answer that did not come is no sample, and one that ran out of tokens has missed.
void read_answers(const Json& prompts, v1::Point& point) {
  std::vector<std::vector<double>> by_repeat;
  std::vector<v1::Row> rows;
  size_t details = 0;
  for (const Json& prompt : prompts) {
    const std::string name = prompt.at("name");
    const Json& answers = prompt.at("answers");
    by_repeat.resize(std::max(by_repeat.size(), answers.size()));
    const auto cut = std::ranges::count_if(answers, [](const Json& it) { return it.value("only_reasoning", false); });
    if (cut > 0)
      point.add_notes(
          fmt::format("{}: {} of {} replies were all reasoning and no answer; try more `max_tokens` under `request`",
                      name, cut, answers.size()));
    for (size_t detail = 0; detail < prompt.at("details").size(); ++detail, ++details) {
      std::vector<double> samples;
      for (size_t repeat = 0; repeat < answers.size(); ++repeat) {
        if (!answers[repeat].contains("found")) continue;
        samples.push_back(answers[repeat]["found"].at(detail) == true ? 1 : 0);
        by_repeat[repeat].push_back(samples.back());
      }
      v1::Row row = row_for(point, fmt::format("{}: {}", name, join(prompt["details"][detail].get<Strings>(), " / ")));
      add_figure(row, "found", samples);
      if (cut > 0) doubt(row, "", "some replies were all reasoning");
      if (!samples.empty()) rows.push_back(row);
    }
  }
  std::vector<double> shares;
  for (const std::vector<double>& found : by_repeat) {
    if (found.size() == details)
      shares.push_back(std::accumulate(found.begin(), found.end(), 0.0) / static_cast<double>(details));
  }
  if (!shares.empty()) add_figure(*rows.insert(rows.begin(), row_for(point, "all details")), "found_share", shares);
  point.mutable_rows()->Add(rows.begin(), rows.end());
}

void read_load(const Json& report, v1::Point& point) {
  v1::LoadResult& load = *point.mutable_load();
  load.set_score(report.at("score"));
  load.set_dropped(report.at("dropped"));
  load.set_calibration(report.at("calibration"));
  for (const Json& it : report.at("checks")) {
    v1::QualityCheck& check = *load.add_checks();
    check.set_name(it.at("name"));
    check.set_total(it.at("total"));
    check.set_failed(it.at("failed"));
    check.set_example(it.at("example").get<std::string>());
  }
  // A trial that was given up while its requests were still queueing has no tokens either.
  if (load.score() <= 0 && !load.dropped()) return;
  v1::Row& row = *point.add_rows() = row_for(point, "load");
  for (const auto& [name, value] : report.at("figures").items()) add_figure(row, name, {value.get<double>()});
}

}  // namespace

Reasoning reasoning_of(const v1::Setup& setup) {
  const std::string command = replace_all(setup.launch().command(), "_", "-");
  if (contains(command, "--reasoning-parser")) return Reasoning::kParsed;
  // The other engines parse reasoning by default, if the model has any.
  const std::string& engine = setup.launch().engine();
  return engine.starts_with("vllm") || engine == "sglang" ? Reasoning::kUnparsed : Reasoning::kUnknown;
}

Result<bool> read_result(std::string_view json, Reasoning reasoning, v1::Point& point) try {
  const Json result = Json::parse(json);
  point.set_model(result.value("model", ""));
  point.set_tool_version(result.value("version", ""));
  for (const Json& note : result.at("notes")) point.add_notes(note.get<std::string>());
  if (point.order().tool() == v1::Point::LLAMA_BENCHY) read_benchy(result.at("report"), reasoning, point);
  if (point.order().tool() == v1::Point::VLLM_BENCH) read_vllm(result.at("report"), reasoning, point);
  if (point.order().tool() == v1::Point::PROMPTS) read_answers(result.at("report"), point);
  if (point.order().tool() == v1::Point::LOAD) read_load(result.at("report"), point);
  const Strings errors = result.at("errors");
  const std::string failures = errors.empty() ? ""
                                              : fmt::format("{} failed, the first with: {:.500}",
                                                            count_of(errors.size(), "request"), errors.front());
  if (point.rows().empty())
    return fail(errors.empty() ? "the tool has measured nothing" : failures,
                "check that prompt, depth and reply together fit the model's context");
  if (!errors.empty()) point.add_notes("the figures are incomplete: " + failures);
  return errors.empty();
} catch (const Json::exception& error) {
  point.clear_rows();
  return fail(
      fmt::format("the tool's result cannot be read: {}", error.what()),
      "sparkd knows those of llama-benchy 0.4 and vLLM 0.32; `sparkd bench show NAME --output DIR` writes the file");
}

const v1::Figure* find_figure(const v1::Row& row, std::string_view name) {
  const auto found = std::ranges::find(row.figures(), name, &v1::Figure::name);
  return found != row.figures().end() ? &*found : nullptr;
}

}  // namespace sparkd::core
