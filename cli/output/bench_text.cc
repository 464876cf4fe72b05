#include "cli/output/bench_text.h"

#include <cmath>
#include <map>
#include <set>

#include "cli/output/terminal.h"
#include "core/experiments/experiment.h"
#include "core/experiments/observer.h"
#include "core/experiments/orders.h"
#include "core/experiments/results.h"
#include "core/experiments/speed_limit.h"
#include "core/model/fault.h"
#include "core/text/sizes.h"

namespace sparkd::cli {
namespace {

using core::Strings;

constexpr const char* kDoubtMark = " †";

size_t width_of(const std::string& text) {
  return std::ranges::count_if(text, [](unsigned char it) { return (it & 0xC0U) != 0x80U; });
}

// A user's text must not end a cell or become a tag.
std::string escaped(const std::string& text) {
  return core::replace_all(core::replace_all(core::replace_all(core::printable(text), "|", "\\|"), "<", "\\<"), "\n",
                           " ");
}

std::string markdown(Grid grid) {
  std::vector<size_t> widths(grid.front().size());
  for (Strings& row : grid) {
    for (size_t column = 0; column < row.size(); ++column)
      widths[column] = std::max(widths[column], width_of(row[column] = escaped(row[column])));
  }
  Strings lines;
  for (const Strings& row : grid) {
    std::string& line = lines.emplace_back("|");
    for (size_t column = 0; column < row.size(); ++column) {
      const std::string gap(widths[column] - width_of(row[column]), ' ');
      line += fmt::format(" {} |", column == 0 ? row[column] + gap : gap + row[column]);
    }
    if (lines.size() > 1) continue;
    std::string& rule = lines.emplace_back("|:" + std::string(widths[0] + 1, '-') + "|");
    for (size_t column = 1; column < widths.size(); ++column) rule += std::string(widths[column] + 1, '-') + ":|";
  }
  return core::join(lines, "\n");
}

std::string bullets(Strings lines) {
  for (std::string& line : lines) line = "- " + core::replace_all(core::replace_all(line, "\n", " "), "<", "\\<");
  return core::join(lines, "\n");
}

std::string sample_text(const std::string& figure, const core::Summary& sample) {
  if (figure == "found")
    return fmt::format("{:.0f} of {}", sample.mean * static_cast<double>(sample.count), sample.count);
  if (figure == "found_share") return fmt::format("{:.0f}% ± {:.0f}", sample.mean * 100, sample.deviation * 100);
  return fmt::format("{:.2f} ± {:.2f}", sample.mean, sample.deviation);
}

std::string test_title(const std::string& test, uint32_t concurrency, bool with_concurrency) {
  return with_concurrency && concurrency > 0 ? fmt::format("{} (c{})", test, concurrency) : test;
}

// The columns for llama-benchy are those of its own report.
Strings columns_of(v1::Point::Tool tool, bool concurrent) {
  if (tool == v1::Point::PROMPTS) return {"found"};
  if (tool == v1::Point::LOAD) return {"output_throughput", "median_ttft_ms"};
  if (tool == v1::Point::VLLM_BENCH)
    return core::words_of(
        "output_throughput total_token_throughput request_throughput median_ttft_ms p99_ttft_ms median_tpot_ms "
        "median_itl_ms spec_decode_acceptance_length");
  return core::words_of(concurrent ? "tokens_per_second tokens_per_second_per_request peak_tokens_per_second "
                                     "peak_tokens_per_second_per_request ttfr_ms est_ppt_ms e2e_ttft_ms"
                                   : "tokens_per_second peak_tokens_per_second ttfr_ms est_ppt_ms e2e_ttft_ms");
}

Grid results_grid(const v1::Variant& variant, v1::Point::Tool tool, std::set<std::string>& doubts) {
  std::vector<const v1::Row*> rows;
  std::string model;
  for (const v1::Point& point : variant.points()) {
    if (point.order().tool() != tool || point.state() != v1::Point::MEASURED) continue;
    for (const v1::Row& row : point.rows()) rows.push_back(&row);
    model = variant.setup().launch().model().empty() ? point.model() : variant.setup().launch().model();
  }
  if (rows.empty()) return {};
  const bool concurrent = std::ranges::any_of(rows, [](const v1::Row* it) { return it->concurrency() > 1; });
  Strings columns = columns_of(tool, concurrent);
  if (std::ranges::none_of(
          rows, [](const v1::Row* it) { return core::find_figure(*it, "spec_decode_acceptance_length") != nullptr; }))
    std::erase(columns, "spec_decode_acceptance_length");
  Grid grid{{"model", "test"}};
  for (const std::string& column : columns)
    grid[0].push_back(figure_title(column) + (concurrent && column == "tokens_per_second" ? " (total)" : ""));
  for (const v1::Row* row : rows) {
    Strings& cells = grid.emplace_back(Strings{model, test_title(row->test(), row->concurrency(), concurrent)});
    for (const std::string& column : columns) {
      const v1::Figure* figure = tool == v1::Point::PROMPTS ? &row->figures(0) : core::find_figure(*row, column);
      cells.push_back(figure == nullptr ? ""
                                        : sample_text(figure->name(), {figure->mean(), figure->deviation(),
                                                                       static_cast<size_t>(figure->samples_size())}));
      if (figure == nullptr || figure->doubt().empty()) continue;
      cells.back() += kDoubtMark;
      doubts.insert("† " + figure->doubt());
    }
  }
  return grid;
}

Strings setup_lines(const v1::Setup& setup) {
  if (!setup.has_launch()) return {};
  const v1::Launch& launch = setup.launch();
  Strings nodes;
  for (const v1::Setup::Node& node : setup.nodes())
    nodes.push_back(
        node.name() +
        (node.gpu().empty()
             ? ""
             : fmt::format(" ({}, driver {}{})", node.gpu(), node.driver().empty() ? "unknown" : node.driver(),
                           node.clock_cap_mhz() > 0 ? fmt::format(", capped at {} MHz", node.clock_cap_mhz()) : "")));
  Strings lines{
      fmt::format("Served by {} revision {}, on {}", setup.deployment(), setup.revision(), core::join(nodes, ", ")),
      fmt::format("Command: `{}`", core::join(core::words_of(core::replace_all(
                                                  core::replace_all(launch.command(), "\\\n", " "), "\n", " ")),
                                              " "))};
  if (!launch.sandbox().image().empty())
    lines.push_back(
        fmt::format("Image: {} ({})", launch.sandbox().image(),
                    setup.image().digest().empty() ? setup.image().id().substr(0, 19) : setup.image().digest()));
  if (!setup.model_commit().empty()) lines.push_back(fmt::format("Model commit: {:.12}", setup.model_commit()));
  for (const auto& [title, blobs] : {std::pair("Mods", &launch.mods()), {"Tuned files", &launch.tuned()}}) {
    Strings names;
    for (const v1::Blob& blob : *blobs) names.push_back(fmt::format("{} ({:.12})", blob.name(), blob.digest()));
    if (!names.empty()) lines.push_back(fmt::format("{}: {}", title, core::join(names, "; ")));
  }
  for (const v1::Finding& finding : setup.findings()) {
    if (finding.fallback() || core::contains(finding.subject(), "MoE"))
      lines.push_back(fmt::format("{}: {}", finding.subject(), finding.value()));
  }
  return lines;
}

std::string observed_text(const v1::Observed& seen) {
  Strings parts;
  if (seen.has_start_seconds()) parts.push_back("ready after " + duration_text(seen.start_seconds()));
  if (seen.has_peak_memory_bytes())
    parts.push_back(fmt::format("peak memory {}, at least {} available and {} above the floor",
                                core::memory_text(seen.peak_memory_bytes()),
                                core::memory_text(seen.least_available_bytes()),
                                core::memory_text(std::max<int64_t>(seen.least_headroom_bytes(), 0))));
  if (const auto joules = core::joules_per_token(seen)) parts.push_back(fmt::format("{:.3g} J per token", *joules));
  if (seen.has_acceptance_ratio())
    parts.push_back(fmt::format("{:.0f}% of drafted tokens accepted", seen.acceptance_ratio() * 100));
  if (!seen.throttle_reasons().empty())
    parts.push_back(fmt::format("throttled {:.0f}% of the time ({})", seen.throttled_ratio() * 100,
                                core::join({seen.throttle_reasons().begin(), seen.throttle_reasons().end()}, ", ")));
  if (seen.guard_warnings() + seen.guard_kills() > 0)
    parts.push_back(fmt::format("the guard gave {} and made {}", core::count_of(seen.guard_warnings(), "warning"),
                                core::count_of(seen.guard_kills(), "kill")));
  if (seen.other_requests()) parts.emplace_back("the gateway sent it other requests meanwhile");
  return core::join(parts, "; ");
}

// Answers "is this speed normal?".
Strings speed_lines(const v1::Variant& variant) {
  const std::optional<core::SpeedLimit> limit = core::speed_limit(variant);
  const std::optional<core::StreamSpeed> speed = core::stream_speed(variant);
  if (!limit && (!speed || !variant.has_weights())) return {};
  if (!limit)
    return {fmt::format("The limit for one stream is not known, since sparkd lacks {}",
                        variant.weights().active_bytes() == 0 ? "the size of the model's active weights"
                                                              : "these nodes' memory bandwidth")};
  const double most = limit->tokens_per_second();
  const std::string method =
      fmt::format("{}{:.0f} GB/s ({}) over {:.3g} GB of weights that are read for each token",
                  limit->ranks > 1 ? fmt::format("{} ranks times ", limit->ranks) : "", limit->bytes_per_second / 1e9,
                  limit->is_measured ? "as the node read its memory just before" : "a Spark's data sheet",
                  static_cast<double>(limit->active_bytes) / 1e9);
  if (!speed)
    return {fmt::format(
        "Memory bandwidth limits one stream to {:.1f} t/s: {}. `--concurrency 1` measures how near it comes", most,
        method)};
  const double share = speed->tokens_per_second / most;
  Strings lines{
      fmt::format("One stream: {:.1f} t/s, which is {:.0f}% of the {:.1f} t/s that memory bandwidth allows: {}",
                  speed->tokens_per_second, share * 100, most, method)};
  const Strings causes = core::likely_causes(variant, *speed->point);
  if (speed->point->observed().has_acceptance_ratio()) {
    lines.emplace_back("It speculates, which gives several tokens for each read and so can pass that limit");
  } else if (causes.empty()) {
    lines.emplace_back(
        share >= core::kUsualShare
            ? "That is normal. Only speculation, smaller weights or more nodes make one stream much faster"
            : "That is far below, and sparkd has seen no cause. Small models and CPUs are bound by "
              "computation; otherwise `sparkd optimize --for latency` may help");
  }
  for (const std::string& cause : causes)
    lines.push_back((share < core::kUsualShare ? "Likely cause of the gap: " : "It could be faster: ") + cause);
  return lines;
}

// Points with the same note share a line.
Strings point_lines(const v1::Variant& variant) {
  Strings lines;
  std::map<std::string, std::vector<const v1::Point*>> notes;
  for (const v1::Point& point : variant.points()) {
    for (const std::string& text : point.notes())
      notes[(point.state() == v1::Point::SKIPPED ? "skipped: " : "") + text].push_back(&point);
    if (point.state() == v1::Point::PENDING) notes["not measured yet"].push_back(&point);
    if (point.has_fault())
      lines.push_back(fmt::format("`{}` failed: {}; {}", core::describe(point.order()),
                                  one_line(core::to_error(point.fault())), point.fault().remedy()));
  }
  for (const auto& [text, points] : notes)
    lines.push_back(fmt::format("`{}`{}: {}", core::describe(points.front()->order()),
                                points.size() > 1 ? fmt::format(" and {} more", points.size() - 1) : "", text));
  return lines;
}

Strings tuning_lines(const v1::Tuning& tuning) {
  if (tuning.file_name().empty()) return {};
  Strings shares;
  for (const v1::Tuning::Worker& worker : tuning.workers())
    shares.push_back(fmt::format("{} on {}", worker.timings(), worker.name()));
  Strings lines{fmt::format("{}: {}", tuning.digest().empty() ? "Not published yet" : "Published", tuning.file_name()),
                fmt::format("{} at {}, with Triton {}", core::count_of(tuning.config_count(), "config"),
                            core::count_of(tuning.batch_sizes_size(), "batch size"), tuning.triton_version())};
  if (!shares.empty()) lines.push_back("Timings: " + core::join(shares, ", "));
  lines.insert(lines.end(), tuning.notes().begin(), tuning.notes().end());
  return lines;
}

}  // namespace

std::string figure_title(const std::string& figure) {
  static const std::map<std::string, std::string> titles{{"tokens_per_second", "t/s"},
                                                         {"tokens_per_second_per_request", "t/s (req)"},
                                                         {"peak_tokens_per_second", "peak t/s"},
                                                         {"peak_tokens_per_second_per_request", "peak t/s (req)"},
                                                         {"ttfr_ms", "ttfr (ms)"},
                                                         {"est_ppt_ms", "est_ppt (ms)"},
                                                         {"e2e_ttft_ms", "e2e_ttft (ms)"},
                                                         {"output_throughput", "output t/s"},
                                                         {"total_token_throughput", "total t/s"},
                                                         {"request_throughput", "req/s"},
                                                         {"median_ttft_ms", "median TTFT (ms)"},
                                                         {"p99_ttft_ms", "P99 TTFT (ms)"},
                                                         {"median_tpot_ms", "median TPOT (ms)"},
                                                         {"median_itl_ms", "median ITL (ms)"},
                                                         {"spec_decode_acceptance_length", "acceptance length"},
                                                         {"found_share", "found"}};
  return titles.contains(figure) ? titles.at(figure) : figure;
}

std::string title_of(const core::ComparedVariant& compared) {
  return fmt::format("{} ({})", compared.variant.label(), compared.reference);
}

VariantReport variant_report(const core::ComparedVariant& compared) {
  const v1::Variant& variant = compared.variant;
  VariantReport report{title_of(compared)};
  std::set<std::string> doubts;
  for (const v1::Point::Tool tool :
       {v1::Point::LLAMA_BENCHY, v1::Point::VLLM_BENCH, v1::Point::PROMPTS, v1::Point::LOAD}) {
    if (Grid grid = results_grid(variant, tool, doubts); !grid.empty()) report.tables.push_back(std::move(grid));
  }
  report.lines.assign(doubts.begin(), doubts.end());
  std::ranges::copy(speed_lines(variant), std::back_inserter(report.lines));
  std::ranges::copy(point_lines(variant), std::back_inserter(report.lines));
  std::ranges::copy(variant.notes(), std::back_inserter(report.lines));
  std::ranges::copy(setup_lines(variant.setup()), std::back_inserter(report.lines));
  if (const std::string seen = observed_text(core::observed_over(variant)); !seen.empty())
    report.lines.push_back("Seen by sparkd: " + seen);
  std::set<std::string> tools;
  for (const v1::Point& point : variant.points()) {
    if (!point.tool_version().empty())
      tools.insert(fmt::format("{} {}, {}", core::name_of(point.order().tool()), point.tool_version(),
                               core::count_of(point.order().runs(), "run")));
  }
  if (!tools.empty())
    report.lines.push_back(fmt::format("Measured on {:.10} with {}", local_time(variant.points(0).began_unix_ms()),
                                       core::join({tools.begin(), tools.end()}, "; ")));
  return report;
}

Grid comparison_grid(const std::vector<core::ComparedVariant>& variants,
                     const std::vector<core::Comparison>& comparisons, size_t variant_index) {
  const bool concurrent =
      std::ranges::any_of(comparisons, [](const core::Comparison& it) { return it.concurrency > 1; });
  Grid grid{{"test", "figure", variants[0].reference, variants[variant_index].reference, "ratio", "verdict"}};
  for (const core::Comparison& comparison : comparisons) {
    const std::optional<core::Difference>& difference = comparison.differences[variant_index];
    if (!difference) continue;
    grid.push_back(
        {test_title(comparison.test, comparison.concurrency, concurrent && !comparison.figure.starts_with("found")),
         figure_title(comparison.figure) + (comparison.doubt.empty() ? "" : kDoubtMark),
         sample_text(comparison.figure, difference->base), sample_text(comparison.figure, difference->other),
         (difference->ratio ? fmt::format("{:.3f}", *difference->ratio) : "-") +
             (difference->margin ? fmt::format(" ± {:.3f}", *difference->margin) : ""),
         core::describe(difference->verdict)});
  }
  return grid;
}

Strings comparison_lines(const std::vector<core::ComparedVariant>& variants,
                         const std::vector<core::Comparison>& comparisons, size_t variant_index) {
  for (const size_t index : {size_t{0}, variant_index}) {
    if (!core::is_measured(variants[index].variant)) return {variants[index].reference + " has no result"};
  }
  Strings lines;
  size_t unmatched = 0;
  for (const core::Comparison& comparison : comparisons) {
    if (comparison.differences[variant_index] && !comparison.doubt.empty() &&
        !core::has(lines, "† " + comparison.doubt))
      lines.push_back("† " + comparison.doubt);
    unmatched += comparison.samples[0].has_value() != comparison.samples[variant_index].has_value() ? 1 : 0;
  }
  if (unmatched > 0)
    lines.push_back(fmt::format("Left out: {} that only one of them has", core::count_of(unmatched, "figure")));
  for (const std::string& line : core::describe_differences(variants[0].variant, variants[variant_index].variant))
    lines.push_back("Differs: " + line);
  for (const size_t index : {size_t{0}, variant_index}) {
    if (const std::string seen = observed_text(core::observed_over(variants[index].variant)); !seen.empty())
      lines.push_back(fmt::format("{}: {}", variants[index].reference, seen));
  }
  return lines;
}

std::string comparison_text(const std::vector<core::ComparedVariant>& variants) {
  const std::vector<core::Comparison> comparisons = core::compare_variants(variants);
  Strings blocks;
  for (size_t variant_index = 1; variant_index < variants.size(); ++variant_index) {
    blocks.push_back(
        escaped(fmt::format("### {} against {}", title_of(variants[variant_index]), title_of(variants[0]))));
    if (Grid grid = comparison_grid(variants, comparisons, variant_index); grid.size() > 1)
      blocks.push_back(markdown(std::move(grid)));
    blocks.push_back(core::summarize_comparisons(comparisons, variant_index));
    blocks.push_back(bullets(comparison_lines(variants, comparisons, variant_index)));
  }
  std::erase(blocks, "");
  return core::join(blocks, "\n\n");
}

std::string results_text(const v1::Experiment& experiment, const std::vector<core::ComparedVariant>& variants) {
  Strings blocks{bullets(tuning_lines(experiment.tuning()))};
  const bool has_points = !experiment.has_tuning() || !experiment.tuning().digest().empty();
  for (const core::ComparedVariant& compared : has_points ? variants : std::vector<core::ComparedVariant>()) {
    const VariantReport report = variant_report(compared);
    blocks.push_back(escaped("### " + report.title));
    for (const Grid& grid : report.tables) blocks.push_back(markdown(grid));
    blocks.push_back(bullets(report.lines));
  }
  if (variants.size() == 2 && core::is_measured(variants[0].variant) && core::is_measured(variants[1].variant))
    blocks.push_back(comparison_text(variants));
  if (variants.size() > 2)
    blocks.push_back(fmt::format("`sparkd bench compare {}` sets each against the first.", experiment.name()));
  std::erase(blocks, "");
  return core::join(blocks, "\n\n");
}

}  // namespace sparkd::cli
