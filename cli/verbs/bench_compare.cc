#include "cli/input/user_files.h"
#include "cli/output/bench_html.h"
#include "cli/output/bench_text.h"
#include "cli/progress/experiments.h"
#include "cli/verbs/bench_options.h"
#include "cli/verbs/verbs.h"
#include "core/experiments/experiment.h"
#include "core/model/fault.h"

namespace sparkd::cli {
namespace {

struct CompareOptions : Options {
  List names = positionals("NAME", "A benchmark, or NAME/N for one of its variants");
  OptionalText html = option("--html", "FILE", "Write a report with plots, which needs nothing else to be read");
  PromptOptions prompts = include<PromptOptions>();
  ResultOptions format = include<ResultOptions>();
};

Result<std::vector<core::ComparedVariant>> find_variants(const Client& client, const core::Strings& references) {
  std::vector<core::ComparedVariant> variants;
  for (const std::string& reference : references) {
    const size_t slash = reference.find('/');
    const v1::Experiment experiment = TRY(client.experiment(reference.substr(0, slash)));
    const std::vector<core::ComparedVariant> own = compared_variants(experiment);
    if (slash == std::string::npos) {
      variants.insert(variants.end(), own.begin(), own.end());
    } else {
      variants.push_back(own[TRY(core::find_variant(experiment, reference.substr(slash + 1)))]);
    }
  }
  return variants;
}

// Asks each variant the user's prompts, as a new benchmark. The answers replace any earlier ones in the comparison.
Result<> add_answers(const Client& client, PointPlanner planner, std::vector<core::ComparedVariant>& variants) {
  v1::Experiment request;
  core::Strings references;
  for (const core::ComparedVariant& compared : variants) {
    v1::Variant& variant = *request.add_variants();
    variant.set_source(references.emplace_back(compared.reference));
    TRY(planner.add_points(nullptr, variant));
  }
  request.set_subject("prompts for " + core::join(references, ", "));
  TRY(planner.upload(client));
  const std::string name = TRY(client.call(&Api::SubmitExperiment, request)).name();
  note("The answers are kept as " + name);
  const v1::Experiment asked = TRY(await_experiment(client, name));
  for (int index = 0; index < asked.variants_size(); ++index) {
    const v1::Point& answers = asked.variants(index).points(0);
    if (answers.has_fault())
      return at(asked.variants(index).label(), Result<>(Failure(core::to_error(answers.fault()))));
    if (answers.state() != v1::Point::MEASURED)
      return fail(name + " was stopped", core::resume_command(asked) + " goes on with it");
    auto& points = *variants[index].variant.mutable_points();
    points.erase(std::remove_if(points.begin(), points.end(),
                                [](const v1::Point& it) { return it.order().tool() == v1::Point::PROMPTS; }),
                 points.end());
    *points.Add() = answers;
  }
  return {};
}

Result<> compare_runs(const CompareOptions& options) {
  PointPlanner planner = TRY(PointPlanner::read_prompts(options.prompts));
  const Client client = TRY(find_controller(LocalCluster::kResume));
  std::vector<core::ComparedVariant> variants = TRY(find_variants(client, options.names));
  if (variants.size() < (options.html ? 1U : 2U))
    return bad_input("a comparison needs two variants",
                     "name two benchmarks, or a sweep; `sparkd bench list` shows them");
  if (options.prompts.file) TRY(add_answers(client, std::move(planner), variants));
  if (options.format.json) {
    print_json_comparison(variants);
  } else if (options.format.csv) {
    print_bytes(comparison_csv(variants));
  } else if (variants.size() > 1) {
    print(comparison_text(variants));
  }
  if (!options.html) return {};
  TRY(write_output(*options.html, report_html(variants)));
  note("The report is " + *options.html);
  return {};
}

}  // namespace

Verb compare_verb() {
  return {"compare", "Set variants against the first, and say which differences are more than noise", compare_runs,
          "With --prompts, each variant that no deployment serves is launched again."};
}

}  // namespace sparkd::cli
