// Recipes from files and registries, through the verbs that need no controller.
#include <sstream>

#include <nlohmann/json.hpp>

#include "platform/state_folders.h"
#include "tests/cli/run_cli.h"

namespace sparkd::test {
namespace {

// Each test has one home folder, which is also the current folder of its commands.
class Recipes : public testing::Test {
 protected:
  using Files = std::map<std::string, std::string>;

  CliResult sparkd(const std::string& line) const {
    return run_cli(core::words_of(line), {{"HOME", home.path()}}, home.path());
  }

  std::string output_of(const std::string& line) const {
    const CliResult result = sparkd(line);
    EXPECT_EQ(result.status, 0) << line << "\n" << result.out << result.err;
    return result.out;
  }

  nlohmann::json report_of(const std::string& line) const { return nlohmann::json::parse(output_of(line + " --json")); }
  nlohmann::json plan_of(const std::string& words) const { return report_of("plan --assume-nodes 2 " + words); }
  std::string model_of(const std::string& reference) const { return plan_of(reference).at("model"); }

  static core::Strings names_in(const nlohmann::json& list) {
    core::Strings names;
    for (const nlohmann::json& item : list) names.push_back(item.at("name"));
    return names;
  }

  void expect_error(const std::string& line, int status, const core::Strings& phrases) const {
    const CliResult result = sparkd(line);
    EXPECT_EQ(result.status, status) << line;
    EXPECT_THAT(result.err, AllOf(HasSubstr("error: "), HasSubstr("remedy: "))) << line;
    for (const std::string& phrase : phrases) EXPECT_THAT(result.err, HasSubstr(phrase)) << line;
  }

  void write(const Files& files, const Path& folder = ".") const {
    for (const auto& [name, content] : files) home.write(folder / name, content);
  }

  // Commits the files to the git repository of that name, and returns its path. The user's own git settings are
  // ignored.
  std::string commit(const std::string& name, const Files& files) const {
    write(files, "git/" + name);
    std::string folder = home / ("git/" + name);
    const char* script =
        R"(cd "$0" && git init && git add . && git -c user.name=t -c user.email=t@localhost commit -m c)";
    const platform::CapturedOutput git =
        must(platform::run_captured({"env", "-i", "PATH=/usr/local/bin:/usr/bin:/bin", "sh", "-c", script, folder}));
    EXPECT_EQ(git.status, 0) << git.output;
    return folder;
  }

  const TempFolder home;
  const std::string recipe = R"(model: fake/model
container: sparkd-lab:latest
defaults:
  port: 8000
  host: 0.0.0.0
  tensor_parallel: 2
command: |
  vllm serve {model} --host {host} --port {port} \
    --tensor-parallel-size {tensor_parallel}
)";
  const std::string manifest = R"(registries:
- {name: shown, recipes: public, mods: patches}
- {name: hidden, subpath: private, visible: false}
)";
};

TEST_F(Recipes, AManifestMakesSeveralRegistriesOfOneRepository) {
  output_of("registry add " + commit("repo", {{".sparkrun/registry.yaml", manifest},
                                              {"public/a/one.yaml", recipe + "description: Fast Qwen\n"},
                                              {"private/two.yaml", recipe}}));
  EXPECT_THAT(names_in(report_of("registry list").at("registries")), ElementsAre("shown", "hidden", "sparkd"));
  EXPECT_THAT(names_in(report_of("recipe search qwen FAST fake").at("recipes")), ElementsAre("@shown/a/one"));
  EXPECT_THAT(output_of("recipe list"), Not(HasSubstr("@hidden/two")));
  EXPECT_THAT(output_of("recipe list --all"), HasSubstr("@hidden/two"));
  EXPECT_THAT(output_of("recipe show one"), HasSubstr("Fast Qwen"));
  for (const char* reference : {"one", "@shown/one", "@shown/a/one", "@hidden/two"})
    EXPECT_EQ(model_of(reference), "fake/model") << reference;
  expect_error("plan two", 2, {"no such recipe"});

  commit("repo", {{"public/b/one.yaml", recipe}});
  output_of("registry update shown");
  expect_error("plan one", 2, {"@shown/a/one, @shown/b/one"});
  output_of("registry remove shown");
  expect_error("plan @shown/one", 2, {"no registry `shown`"});
  EXPECT_EQ(model_of("@hidden/two"), "fake/model");
}

TEST_F(Recipes, AFailedUpdateKeepsTheClone) {
  const std::string folder = commit("plain", {{"recipes/one.yaml", recipe}});
  output_of("registry add " + folder);
  std::filesystem::rename(folder, home / "git/gone");
  expect_error("registry update", 1, {"git cannot clone"});
  EXPECT_EQ(model_of("@plain/one"), "fake/model");
}

TEST_F(Recipes, ModsAndIncludesResolveAcrossRegistries) {
  output_of("registry add eugr " +
            commit("theirs", {{"recipes/x.yaml", recipe}, {"mods/shared/run.sh", "echo from eugr"}}));
  output_of("registry add --trust " + commit("repo", {{".sparkrun/registry.yaml", manifest},
                                                      {"public/base.yaml", recipe + "mods: [mods/own, mods/shared]\n"},
                                                      {"patches/own/run.sh", "echo own"}}));
  home.write("mine.yaml", "include: '@shown/base'\nmodel: other/model\n");
  EXPECT_EQ(model_of("mine"), "other/model");
  expect_error("run mine", 2, {"not trusted the mod @eugr/shared", "echo own", "echo from eugr"});
}

TEST_F(Recipes, AForeignRecipeReachesNoneOfTheUsersFiles) {
  const std::string own = home.write("private/run.sh", "echo private").parent_path();
  std::filesystem::create_directories(home / "git/sly/mods");
  std::filesystem::create_directory_symlink(own, home / "git/sly/mods/link");
  output_of("registry add " + commit("sly", {{"recipes/0.yaml", recipe + "mods: [" + own + "]"},
                                             {"recipes/1.yaml", recipe + "mods: [link]"},
                                             {"recipes/2.yaml", recipe + "mods: [../../../../../private]"},
                                             {"recipes/3.yaml", recipe + "pre_exec: [{copy: " + own + "}]"}}));
  for (int number = 0; number < 4; ++number)
    expect_error(fmt::format("run @sly/{} --trust", number), 2, {fmt::format("@sly/{}.yaml:10", number)});
}

TEST_F(Recipes, APlanNeedsNoControllerAndNoModFiles) {
  const TempFolder elsewhere;
  const Path file = elsewhere.write("demo.yaml", recipe + "mods: [mods/absent]\n");
  const CliResult result =
      run_cli({"plan", file, "--assume-nodes", "2", "--json"}, {{"HOME", home.path()}, {"SPARKD_SOCKET", ""}});
  ASSERT_EQ(result.status, 0) << result.err;
  const auto plan = nlohmann::json::parse(result.out);
  EXPECT_EQ(plan.at("engine"), "vllm");
  EXPECT_EQ(plan.at("model"), "fake/model");
  EXPECT_THAT(plan.at("warnings").get<core::Strings>(), ElementsAre(HasSubstr("`mods/absent` was not found")));
  ASSERT_EQ(plan.at("ranks").size(), 2U);
  for (const size_t rank : {0U, 1U}) {
    EXPECT_EQ(plan.at("ranks").at(rank).at("rank"), rank);
    EXPECT_EQ(plan.at("ranks").at(rank).at("env").at("NCCL_NET"), "IB");
  }
  EXPECT_TRUE(std::filesystem::is_empty(home.path()));
}

TEST_F(Recipes, APlanWarnsOfTheModsThatRunWouldNotFind) {
  write({{"r.yaml", recipe + "mods: [mods/here, mods/absent, '@elsewhere/far']\n"}, {"mods/here/run.sh", ":"}});
  const nlohmann::json plan = plan_of("r.yaml --apply-mod nowhere --apply-mod mods");
  auto refusals = plan.at("warnings").get<core::Strings>();
  std::erase_if(refusals, [](const std::string& it) { return !core::contains(it, "`run` refuses"); });
  EXPECT_THAT(refusals,
              ElementsAre(HasSubstr("`mods/absent` was not found"), HasSubstr("nowhere: there is no such mod"),
                          HasSubstr("mods: the mod has no run.sh")));
  EXPECT_EQ(plan.at("name"), "r");
}

TEST_F(Recipes, AListingHasTheModelOfAnIncludedRecipe) {
  write({{"base.yaml", "model: org/big"}, {"child.yaml", "include: base"}, {"loop.yaml", "include: loop"}}, "recipes");
  EXPECT_THAT(output_of("recipe search org/big"), AllOf(HasSubstr("base"), HasSubstr("child"), Not(HasSubstr("loop"))));
}

TEST_F(Recipes, LintFailsOnErrorsAndOnWarningsOnlyIfStrict) {
  write({{"good.yaml", recipe}, {"odd.yaml", recipe + "modz: []\n"}, {"bad.yaml", recipe + "mods: [absent]\n"}}, "all");
  EXPECT_EQ(sparkd("recipe lint all/good.yaml all/odd.yaml").status, 0);
  expect_error("recipe lint --strict all/odd.yaml", 2, {"1 of 1"});
  const auto report = nlohmann::json::parse(sparkd("recipe lint all --json").out);
  std::vector<std::pair<bool, size_t>> found;
  for (const nlohmann::json& row : report.at("recipes"))
    found.emplace_back(!row.at("error").is_null(), row.at("warnings").size());
  EXPECT_EQ(found, (decltype(found){{true, 0}, {false, 0}, {false, 1}}));
}

TEST_F(Recipes, ARecipeSavedOnWindowsGivesTheSamePlan) {
  std::string utf8_with_mark = "\xEF\xBB\xBF";
  std::string utf16_with_mark = "\xFF\xFE";
  std::string utf16_big_endian;
  for (const char original : recipe) {
    for (const char letter : original == '\n' ? "\r\n" : std::string{original}) {
      utf8_with_mark += letter;
      utf16_with_mark += {letter, '\0'};
      utf16_big_endian += {'\0', letter};
    }
  }
  home.write("a/r.yaml", recipe);
  for (const std::string& saved : {utf8_with_mark, utf16_with_mark, utf16_big_endian}) {
    home.write("b/r.yaml", saved);
    EXPECT_EQ(plan_of("b/r.yaml").dump(), plan_of("a/r.yaml").dump());
    home.write("c/r.yaml", run_cli({"recipe", "show", (home.path() / "b/r.yaml").native()}).out);
    EXPECT_EQ(plan_of("c/r.yaml").dump(), plan_of("a/r.yaml").dump());
  }
}

TEST_F(Recipes, EveryShippedRecipePassesAStrictLint) {
  const Path checkout = std::filesystem::canonical(platform::shipped_folder() / "recipes").parent_path();
  core::Strings lines;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(checkout / "recipes")) {
    const Path& file = entry.path();
    if (file.extension() == ".yaml") lines.push_back(file.lexically_relative(checkout).native() + ": ok");
  }
  const CliResult result = run_cli({"recipe", "lint", "--strict", "recipes"}, {}, checkout);
  EXPECT_EQ(result.status, 0) << result.out << result.err;
  core::Strings printed;
  std::istringstream out(result.out);
  for (std::string line; std::getline(out, line);) printed.push_back(line);
  EXPECT_THAT(printed, AllOf(Not(IsEmpty()), testing::UnorderedElementsAreArray(lines)));
}

}  // namespace
}  // namespace sparkd::test
