#pragma once

#include <string>
#include <vector>

#include "core/experiments/compare.h"

// Results as Markdown, which reads well in a terminal and in a forum.
namespace sparkd::cli {

// The first row is the heading.
using Grid = std::vector<core::Strings>;

// What the text and the HTML report both say of a variant.
struct VariantReport {
  std::string title;
  std::vector<Grid> tables;
  core::Strings lines;
};
VariantReport report_on(const core::Entrant& entrant);

// One entrant against the first.
Grid comparison_grid(const std::vector<core::Entrant>& entrants, const std::vector<core::Contest>& contests,
                     size_t entrant);
// What differs between the two, what sparkd has seen of each, and which figures are in doubt.
core::Strings comparison_lines(const std::vector<core::Entrant>& entrants, const std::vector<core::Contest>& contests,
                               size_t entrant);
std::string title_of(const core::Entrant& entrant);
// As a heading, such as "t/s".
std::string figure_title(const std::string& figure);

std::string results_text(const v1::Experiment& experiment, const std::vector<core::Entrant>& entrants);
std::string comparison_text(const std::vector<core::Entrant>& entrants);

}  // namespace sparkd::cli
