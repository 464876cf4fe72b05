#include "cli/output/bench_html.h"

#include <array>
#include <cmath>

#include <fmt/core.h>

#include "cli/output/bench_text.h"

namespace sparkd::cli {
namespace {

using core::ComparedVariant;
using core::Comparison;

constexpr const char* kHead = R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Benchmark report</title><style>
:root { color-scheme: light dark; font: 15px/1.5 system-ui, sans-serif }
body { max-width: 70rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
table { border-collapse: collapse; margin: 1rem 0; font-variant-numeric: tabular-nums }
th, td { padding: .2rem .7rem; border-bottom: 1px solid #8885; text-align: right; overflow-wrap: normal }
th:first-child, td:first-child { text-align: left }
.plots { display: flex; flex-wrap: wrap; gap: 1rem }
figure { margin: 0 }
svg { width: 34rem; max-width: 100%; font-size: 12px }
svg text { fill: currentColor }
svg line { stroke: currentColor }
svg .grid { stroke: #8884 }
.legend { list-style: none; padding: 0 }
</style></head><body><h1>Benchmark report</h1>
)";

// Colour-blind readers can tell these colours apart.
const char* colour_of(size_t variant_index) {
  constexpr std::array kColours{"#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#999999", "#f0e442"};
  return kColours.at(variant_index % kColours.size());
}

std::string html_escaped(const std::string& text) {
  std::string result = core::printable(text);
  for (const auto& [from, to] : {std::pair("&", "&amp;"), {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}})
    result = core::replace_all(result, from, to);
  return result;
}

std::string element(const char* tag, const std::string& text) {
  return fmt::format("<{0}>{1}</{0}>", tag, html_escaped(text));
}

std::string table_html(const Grid& grid) {
  std::string html = "<table>";
  for (const core::Strings& row : grid) {
    html += "<tr>";
    for (const std::string& cell : row) html += element(&row == &grid.front() ? "th" : "td", cell);
    html += "</tr>\n";
  }
  return html + "</table>\n";
}

std::string list_html(const core::Strings& lines) {
  std::string html = "<ul>";
  for (const std::string& line : lines) {
    const core::Strings parts = core::split(line, '`');
    html += "<li>";
    for (size_t at = 0; at < parts.size(); ++at)
      html += at % 2 == 1 ? element("code", parts[at]) : html_escaped(parts[at]);
    html += "</li>\n";
  }
  return html + "</ul>\n";
}

// Returns an axis's step: the least of 1, 2 or 5 times a power of ten with which five steps reach `highest`.
double step_for(double highest) {
  const double power = std::pow(10, std::floor(std::log10(highest / 5)));
  for (const double factor : {1, 2, 5}) {
    if (factor * power * 5 >= highest) return factor * power;
  }
  return 10 * power;
}

std::string shortened(const std::string& text, size_t letters) {
  size_t end = 0;
  for (; end < text.size() && letters > 0; --letters)
    end += std::max<size_t>(core::utf8_length(text.substr(end, 4)), 1);
  return end < text.size() ? text.substr(0, end) + "…" : text;
}

// Draws a bar for each variant in each test, from zero and with a whisker of one standard deviation.
std::string plot(const std::string& caption, const std::vector<const Comparison*>& comparisons,
                 const std::vector<ComparedVariant>& variants) {
  constexpr double kLeft = 180;
  constexpr double kWidth = 300;
  constexpr double kBar = 14;
  constexpr double kGap = 10;
  double highest = 1e-3;
  for (const Comparison* comparison : comparisons) {
    for (const auto& sample : comparison->samples)
      highest = std::max(highest, sample ? sample->mean + sample->deviation : 0);
  }
  const double step = step_for(highest);
  const double steps = std::ceil(highest / step);
  const auto x_of = [&](double value) { return kLeft + std::max(value, 0.0) / (step * steps) * kWidth; };
  const bool concurrent = std::ranges::any_of(comparisons, [](const Comparison* it) { return it->concurrency > 1; });
  std::string bars;
  double y = kGap;
  for (const Comparison* comparison : comparisons) {
    bars += fmt::format(
        R"(<text x="{}" y="{}" text-anchor="end">{}{}</text>)", kLeft - 6,
        y + kBar * static_cast<double>(variants.size()) / 2 + 4, html_escaped(shortened(comparison->test, 26)),
        concurrent && comparison->concurrency > 0 ? fmt::format(" (c{})", comparison->concurrency) : "");
    for (size_t index = 0; index < variants.size(); ++index, y += kBar) {
      if (!comparison->samples[index]) continue;
      const core::Summary& it = *comparison->samples[index];
      bars += fmt::format(
          R"(<rect x="{0}" y="{1}" width="{2:.1f}" height="{3}" fill="{4}">{5}</rect><line x1="{6:.1f}" x2="{7:.1f}" y1="{8}" y2="{8}"/>)"
          R"(<text x="{9:.1f}" y="{10}">{11:.{12}f}</text>)"
          "\n",
          kLeft, y, x_of(it.mean) - kLeft, kBar - 2, colour_of(index),
          element("title", title_of(variants[index]) + ": " + comparison->test), x_of(it.mean - it.deviation),
          x_of(it.mean + it.deviation), y + kBar / 2 - 1, x_of(it.mean + it.deviation) + 4, y + kBar - 4, it.mean,
          it.mean < 10     ? 2
          : it.mean < 1000 ? 1
                           : 0);
    }
    y += kGap;
  }
  std::string axis;
  for (int tick = 0; tick <= steps; ++tick)
    axis += fmt::format(
        R"(<line class="grid" x1="{0:.1f}" x2="{0:.1f}" y1="0" y2="{1}"/><text x="{0:.1f}" y="{2}" text-anchor="middle">{3:g}</text>)",
        x_of(tick * step), y, y + kBar, tick * step);
  return fmt::format(R"(<figure>{}<svg role="img" aria-label="{}" viewBox="0 0 544 {}">{}{}</svg></figure>)"
                     "\n",
                     element("figcaption", caption), html_escaped(caption), y + 2 * kBar, axis, bars);
}

// Prefill and generation are far apart, so each gets an axis of its own.
std::string caption_of(const Comparison& comparison) {
  if (comparison.figure.starts_with("found")) return "Share of answers that have the detail (more is better)";
  const char* phase = comparison.figure != "tokens_per_second" ? ""
                      : core::contains(comparison.test, "pp")  ? "Prefill, "
                                                               : "Generation, ";
  return fmt::format("{}{} ({} is better)", phase, figure_title(comparison.figure),
                     comparison.figure.ends_with("_ms") ? "less" : "more");
}

std::string plots_html(const std::vector<Comparison>& comparisons, const std::vector<ComparedVariant>& variants) {
  std::string html = R"(<ul class="legend">)";
  for (size_t index = 0; index < variants.size(); ++index)
    html += fmt::format(R"(<li><span style="color:{}">■</span> {}</li>)", colour_of(index),
                        html_escaped(title_of(variants[index])));
  html += "</ul><p>Whiskers are one standard deviation over the runs.</p>\n<div class=\"plots\">";
  core::Strings captions;
  for (const Comparison& first : comparisons) {
    if (core::has(captions, caption_of(first))) continue;
    const std::string& caption = captions.emplace_back(caption_of(first));
    std::vector<const Comparison*> alike;
    for (const Comparison& comparison : comparisons) {
      if (caption_of(comparison) == caption) alike.push_back(&comparison);
    }
    html += plot(caption, alike, variants);
  }
  return html + "</div>\n";
}

}  // namespace

std::string report_html(const std::vector<ComparedVariant>& variants) {
  const std::vector<Comparison> comparisons = core::compare_variants(variants);
  std::string html = kHead + plots_html(comparisons, variants);
  for (size_t index = 1; index < variants.size(); ++index) {
    html += element("h2", fmt::format("{} against {}", title_of(variants[index]), title_of(variants[0])));
    html += element("p", core::summarize_comparisons(comparisons, index) + " A ratio's ± is its 95% interval.");
    html += table_html(comparison_grid(variants, comparisons, index)) +
            list_html(comparison_lines(variants, comparisons, index));
  }
  for (const ComparedVariant& compared : variants) {
    const VariantReport report = variant_report(compared);
    html += element("h2", report.title);
    for (const Grid& grid : report.tables) html += table_html(grid);
    html += list_html(report.lines);
  }
  return html + "</body></html>\n";
}

}  // namespace sparkd::cli
