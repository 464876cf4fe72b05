#include "core/reconcile/answers.h"

#include "core/model/question.h"
#include "core/reconcile/fast_start.h"
#include "core/reconcile/known_images.h"
#include "core/shell/scan.h"

namespace sparkd::core {
namespace {

const v1::RankSpec& first_spec(const v1::Group& group) {
  return group.attempt().plan().ranks(0).spec();
}

// Returns null unless the rank has been prepared by an agent that answers questions.
const v1::RankReport* answering_report(const Cluster& cluster, const v1::Group& group, int rank = 0) {
  if (rank >= group.attempt().plan().ranks_size()) return nullptr;
  const v1::RankReport* report = cluster.report(group.nodes(rank), group.attempt().id());
  return report != nullptr && report->has_engine_answer() ? report : nullptr;
}

// Besides the image and the mods, the program's name, the mounts and a few variables decide which engine answers.
v1::KnownImage record_for_answer(const v1::RankSpec& spec, const v1::RankReport* report) {
  std::string engine = find_need(spec.question().needs(), kEngineNeed).value_or("");
  for (const v1::Mount& mount : spec.sandbox().mounts()) {
    if (spec.required_paths().empty() || !spec.required_paths(0).starts_with(mount.source()))
      engine += fmt::format("\n{}:{}", mount.source(), mount.target());
  }
  for (const v1::Variable& variable : spec.env()) {
    if (may_change_engine(variable.name())) engine += fmt::format("\n{}={}", variable.name(), variable.value());
  }
  v1::KnownImage image = image_of(spec, report);
  image.set_engine_package(fingerprint(engine));
  return image;
}

const v1::EngineAnswer& kept_answer(const Cluster& cluster, const v1::RankSpec& spec, const v1::RankReport* report) {
  const v1::KnownImage* known = find_known_image(cluster, record_for_answer(spec, report), report == nullptr);
  return known != nullptr ? known->answer() : v1::EngineAnswer::default_instance();
}

// Python's parser takes a flag's beginning for the flag.
bool answer_lacks(const v1::EngineAnswer& answer, const v1::RankSpec& spec, const std::string& flag) {
  return lists_flags(answer) &&
         !contains(" " + answer.flags(0) + " ", " " + flag + (spec.engine_package().empty() ? " " : ""));
}

Strings unknown_flags(const v1::EngineAnswer& answer, const v1::RankSpec& spec) {
  Strings unknown;
  for (const std::string& flag : spec.question().flags()) {
    if (flag != kBetweenFlags && !has(spec.question().optional_flags(), flag) && !has(unknown, flag) &&
        answer_lacks(answer, spec, flag))
      unknown.push_back(flag);
  }
  return unknown;
}

// Returns text like "the flag `--pirt` (did you mean `--port`?)".
std::string describe_flags(const Strings& unknown, const v1::EngineAnswer& answer) {
  constexpr size_t kMaxShown = 5;
  const Strings known = words_of(answer.flags(0));
  Strings shown;
  for (size_t at = 0; at < std::min(unknown.size(), kMaxShown); ++at) {
    const std::string meant = nearest(unknown[at], known);
    shown.push_back(fmt::format("`{}`{}", unknown[at], meant.empty() ? "" : " (did you mean `" + meant + "`?)"));
  }
  if (unknown.size() > kMaxShown) shown.push_back(fmt::format("and {} more", unknown.size() - kMaxShown));
  return (unknown.size() == 1 ? "the flag " : "the flags ") + join(shown, ", ");
}

std::string holder_of_engine(const v1::RankSpec& spec) {
  return (spec.sandbox().image().empty() ? "the node" : "the image " + spec.sandbox().image()) +
         (spec.steps().empty() ? "" : " with its mods");
}

Error objection_of(std::string cause, const std::string& remedy) {
  return fail(std::move(cause), remedy + ". --force starts it regardless").value();
}

std::optional<Error> unmet_need(const v1::RankSpec& spec, const v1::EngineAnswer& answer) {
  const std::string holder = holder_of_engine(spec);
  const std::string remedy = spec.sandbox().image().empty() ? "install it there, or pass its folder with -e PATH=..."
                                                            : "pass an --image that has it, or install it with a mod";
  if (const std::optional<std::string> engine = find_need(answer.unmet(), kEngineNeed)) {
    const Strings words = words_of(*engine);
    return objection_of(
        contains(*engine, " -m ")
            ? fmt::format("{} has no package `{}` for `{}`", holder, words.back(), words.front())
            : fmt::format("{} has no program `{}`{}", holder, *engine, contains(*engine, "/") ? "" : " on its PATH"),
        remedy);
  }
  if (const std::optional<std::string> programs = find_need(answer.unmet(), kProgramNeed)) {
    if (*programs == "ray")
      return objection_of(holder + " has no Ray: there is no program `ray` on its PATH", "pass --no-ray, or " + remedy);
    return objection_of(fmt::format("{} has no program `{}` on its PATH, which the engine needs to span nodes", holder,
                                    replace_all(*programs, " ", "` or `")),
                        remedy);
  }
  if (const std::optional<std::string> path = find_need(answer.unmet(), kPathNeed))
    return objection_of(
        fmt::format("the model {} is a relative path, and the rank's working folder does not have it", *path),
        "name the folder on the node by its whole path, with -o model=/PATH");
  return std::nullopt;
}

// A Python engine has to be imported for it, as for parking.
bool has_memory_to_ask(const Cluster& cluster, const v1::Group& group, const v1::RankReport& report) {
  return report.engine_version().empty() || group.attempt().plan().ranks(0).parks() ||
         cluster.node(group.nodes(0)).report.health().memory_available_bytes() >= kMemoryToPark;
}

}  // namespace

std::optional<Objection> find_objection(const Cluster& cluster, const v1::Group& group) {
  const auto& ranks = group.attempt().plan().ranks();
  for (int rank = 0; rank < ranks.size(); ++rank) {
    const v1::RankReport* report = answering_report(cluster, group, rank);
    if (auto error = report != nullptr ? unmet_need(ranks[rank].spec(), report->engine_answer()) : std::nullopt)
      return Objection{rank, *std::move(error)};
  }
  const v1::RankReport* report = answering_report(cluster, group);
  if (report == nullptr) return std::nullopt;
  const v1::RankSpec& spec = first_spec(group);
  const bool must_trust = group.attempt().stage() == v1::Attempt::PREPARING && !was_asked(report->engine_answer()) &&
                          !asks_engine(ranks[0]) && !has_memory_to_ask(cluster, group, *report);
  const v1::EngineAnswer& answer = must_trust ? kept_answer(cluster, spec, report) : report->engine_answer();
  const Strings unknown = unknown_flags(answer, spec);
  if (unknown.empty()) return std::nullopt;
  const bool needs_ray = spec.engine_package() == "vllm" && has(unknown, "--nnodes");
  return Objection{
      0, objection_of(
             fmt::format("the engine of {} does not know {}", holder_of_engine(spec), describe_flags(unknown, answer)),
             needs_ray ? "pass --ray, since this vLLM cannot span nodes by itself, or use a newer image"
                       : "correct the command, or use a build of the engine that takes it")};
}

void settle_question(const Cluster& cluster, v1::Group& group) {
  v1::RankPlan& first = *group.mutable_attempt()->mutable_plan()->mutable_ranks(0);
  if (!first.adapted() || !first.spec().has_question()) return;
  if (const v1::RankReport* report = answering_report(cluster, group);
      report != nullptr && group.attempt().follows().empty() && has_memory_to_ask(cluster, group, *report)) {
    const v1::EngineAnswer& kept = kept_answer(cluster, first.spec(), report);
    if (!lists_flags(kept) || !unknown_flags(kept, first.spec()).empty()) return;
  }
  first.mutable_spec()->mutable_question()->clear_help_command();
}

bool asks_engine(const v1::RankPlan& rank) {
  return rank.adapted() && !rank.spec().standby() && !rank.spec().question().help_command().empty();
}

bool awaits_answer(const Cluster& cluster, const v1::Group& group) {
  const v1::RankReport* report = answering_report(cluster, group);
  return report != nullptr && asks_engine(group.attempt().plan().ranks(0)) && !was_asked(report->engine_answer()) &&
         !unknown_flags(kept_answer(cluster, first_spec(group), report), first_spec(group)).empty();
}

bool keep_answer(const Cluster& cluster, Change& change, v1::Group& group) {
  const v1::RankReport* report = answering_report(cluster, group);
  if (change.image || report == nullptr || !lists_flags(report->engine_answer()) ||
      first_spec(group).question().help_command().empty())
    return false;
  v1::KnownImage image = record_for_answer(first_spec(group), report);
  *image.mutable_answer()->mutable_flags() = report->engine_answer().flags();
  change.image = {group.nodes(0), std::move(image)};
  group.mutable_attempt()->mutable_plan()->mutable_ranks(0)->mutable_spec()->mutable_question()->clear_help_command();
  return true;
}

bool lacks_optional_flag(const Cluster& cluster, const v1::Group& group, const std::string& flag) {
  for (int rank = 0; rank < group.nodes_size(); ++rank) {
    const v1::RankReport* report = answering_report(cluster, group, rank);
    if (report != nullptr && has(report->engine_answer().unmet(), need(kFlagNeed, flag))) return true;
  }
  const v1::RankReport* report = answering_report(cluster, group);
  if (report == nullptr) return false;
  const v1::RankSpec& spec = first_spec(group);
  return answer_lacks(
      lists_flags(report->engine_answer()) ? report->engine_answer() : kept_answer(cluster, spec, report), spec, flag);
}

// Blanks take a flag's place, so that the plan's offsets into the commands stay right.
void drop_lacking_flags(const Cluster& cluster, v1::Group& group) {
  for (const std::string& flag : first_spec(group).question().optional_flags()) {
    if (!lacks_optional_flag(cluster, group, flag)) continue;
    for (v1::RankPlan& rank : *group.mutable_attempt()->mutable_plan()->mutable_ranks()) {
      for (std::string* text :
           {rank.mutable_release()->mutable_command(), rank.mutable_release()->mutable_cached_command()}) {
        for (const Statement& statement : scan_shell(*text).value_or(Script()).statements) {
          if (const auto word = std::ranges::find(statement, flag, &Word::value); word != statement.end())
            text->replace(word->span.begin, word->span.end - word->span.begin, word->span.end - word->span.begin, ' ');
        }
      }
    }
  }
}

std::optional<std::string> foresee_objection(const Cluster& cluster, const v1::Plan& plan) {
  const v1::RankSpec& spec = plan.ranks(0).spec();
  const v1::EngineAnswer& kept = kept_answer(cluster, spec, nullptr);
  const Strings unknown = unknown_flags(kept, spec);
  if (unknown.empty()) return std::nullopt;
  return fmt::format("when it was last asked, the engine of {} did not know {}; `run` refuses this if that still holds",
                     holder_of_engine(spec), describe_flags(unknown, kept));
}

}  // namespace sparkd::core
