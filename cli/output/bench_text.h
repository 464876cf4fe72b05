#pragma once

#include <string>
#include <vector>

#include "core/experiments/compare.h"

// Benchmark results as Markdown, which reads well in a terminal and in a forum. Pure; any thread.
namespace sparkd::cli {

// The first row is the heading.
using Grid = std::vector<core::Strings>;

// What the text and the HTML report both say of a variant.
struct VariantReport {
  std::string title;
  std::vector<Grid> tables;
  core::Strings lines;
};
VariantReport variant_report(const core::ComparedVariant& compared);

// Sets one variant's figures against those of the first.
Grid comparison_grid(const std::vector<core::ComparedVariant>& variants,
                     const std::vector<core::Comparison>& comparisons, size_t variant_index);
// Says what differs between the two variants, what sparkd has seen of each, and which figures are in doubt.
core::Strings comparison_lines(const std::vector<core::ComparedVariant>& variants,
                               const std::vector<core::Comparison>& comparisons, size_t variant_index);
std::string title_of(const core::ComparedVariant& compared);
// Returns a figure's column heading, such as "t/s".
std::string figure_title(const std::string& figure);

std::string results_text(const v1::Experiment& experiment, const std::vector<core::ComparedVariant>& variants);
std::string comparison_text(const std::vector<core::ComparedVariant>& variants);

}  // namespace sparkd::cli
