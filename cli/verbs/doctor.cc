#include <algorithm>

#include "cli/input/user_files.h"
#include "cli/verbs/verbs.h"
#include "core/doctor/report.h"
#include "core/fabric/drawing.h"
#include "platform/version.h"

namespace sparkd::cli {
namespace {

struct DoctorOptions : JsonOptions {
  OptionalText file = positional("FILE", "For --bundle (default: sparkd-report.md)");
  Flag bundle = flag("--bundle", "Also write a report for a forum post, without secrets");
  Flag bandwidth = flag("--bandwidth", "Measure each link first; that slows a model that serves");
};

// The controller remembers the results, and the examination judges them.
void test_links(const Client& client) {
  const Result<> tested = client.stream(&Api::TestLinks, {}, [](const v1::LinkResult& result) {
    note(core::describe(result));
    return true;
  });
  if (!tested) warn("the links are not tested: " + one_line(tested.error()));
}

v1::Examination examine(const DoctorOptions& options) {
  v1::ExamineRequest request;
  request.set_with_report(options.bundle);
  const Result<v1::Examination> examined = find_controller().and_then([&](const Client& client) {
    if (options.bandwidth) test_links(client);
    return client.call(&Api::Examine, request);
  });
  if (examined) return *examined;
  core::Checks checks;
  checks.error({"controller", "controller", one_line(examined.error()), "no node can be examined without it",
                examined.error().remedy});
  core::DoctorInput empty_cluster;
  empty_cluster.status.set_version(platform::version());
  v1::Examination examination;
  *examination.add_checks() = checks.all.front();
  examination.set_report(core::report_of(empty_cluster, checks.all, {}, core::Masker(core::Strings())));
  return examination;
}

Result<> doctor(const DoctorOptions& options) {
  if (options.file && !options.bundle) return bad_input("a file is named, but no report asked for", "add --bundle");
  const std::string file = options.bundle ? options.file.value_or("sparkd-report.md") : "";
  const v1::Examination examination = examine(options);
  const Result<> written = options.bundle ? write_output(file, examination.report()) : Result<>();
  const auto& checks = examination.checks();
  if (options.json) {
    print_json(examination, written ? file : "");
  } else {
    print(core::checks_text({checks.begin(), checks.end()}));
    if (std::ranges::count(checks, v1::Check::OK, &v1::Check::level) == checks.size()) print("\nNo findings.");
  }
  TRY(written);
  if (!file.empty())
    note(fmt::format("The report is in {}. Secrets are taken out of it; read it before you post it.", file));
  const auto errors = std::ranges::count(checks, v1::Check::ERROR, &v1::Check::level);
  if (errors > 0) return fail(core::count_of(errors, "check") + " failed", "follow the remedy given with each");
  return {};
}

}  // namespace

Verb doctor_verb() {
  return {"doctor", "Check every node, its GPU, Docker and the fabric, and say how to mend what is wrong", doctor,
          "It changes nothing. The exit status is 1 for an error, and 0 if there are only warnings."};
}

}  // namespace sparkd::cli
