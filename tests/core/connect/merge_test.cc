#include "core/connect/merge.h"

#include "core/connect/clients.h"
#include "core/connect/target.h"
#include "tests/support/properties.h"
#include "tests/support/results.h"

namespace sparkd::test {
namespace {

using namespace core;
using enum FileFormat;

Result<std::string> merged(const std::string& text, FileFormat format, const char* settings) {
  return merge_settings(text, format, Json::parse(settings), "file");
}

TEST(Merge, JsonKeepsItsCommentsOrderAndIndent) {
  constexpr const char* kSettings = R"({"env":{"A":"new","B":"b"},"top":{"x":1}})";
  EXPECT_EQ(must(merged("// mine\n{\n\t\"z\": 1.50, /* \"env\": */\n\t\"env\": {\n\t\t\"A\": \"old\", // a\n\t\t\"U\": "
                        "\"http://x\" // u\n\t},\n}",
                        kJson, kSettings)),
            "// mine\n{\n\t\"z\": 1.50, /* \"env\": */\n\t\"env\": {\n\t\t\"A\": \"new\", // a\n\t\t\"U\": "
            "\"http://x\", // u\n\t\t\"B\": \"b\"\n\t},\n"
            "\t\"top\": {\n\t  \"x\": 1\n\t}\n}");
  EXPECT_EQ(must(merged("{}", kJson, R"({"a":1})")), "{\n  \"a\": 1\n}");
  EXPECT_EQ(must(merged(" \n", kJson, R"({"a":1})")), " \n{\n  \"a\": 1\n}\n");
}

Json some_object(int depth) {
  Json object = Json::object();
  for (int count = *rc::gen::inRange(0, 4); count > 0; --count) {
    const std::string text = *rc::gen::element<std::string>("a", "b", "é", "//", ",}", "\"", "/*");
    object[text] = depth > 0 && *rc::gen::arbitrary<bool>() ? some_object(depth - 1)
                                                            : *rc::gen::element<Json>(1, text, Json::array({text}));
  }
  return object;
}

TEST(Merge, JsonMeansWhatTheLibrarysMergeDoes) {
  for_all([] {
    Json old = some_object(3);
    const Json settings = some_object(3);
    const std::string text = must(merge_settings(
        old.dump(*rc::gen::element(-1, 0, 4), ' ', *rc::gen::arbitrary<bool>()), kJson, settings, "file"));
    old.merge_patch(settings);
    RC_ASSERT(nlohmann::json::parse(text) == nlohmann::json(old));
    RC_ASSERT(must(merge_settings(text, kJson, settings, "file")) == text);
  });
}

TEST(Merge, TomlKeepsEveryOtherLine) {
  constexpr const char* kSettings = R"({"model":"new","n":5,"p":{"ours":{"url":"u","key":"k"}}})";
  EXPECT_EQ(must(merged("#:schema x\nnote = '''\nmodel = \"é\"\n[p.ours]\n'''\n\"model\" = \"öld\" # "
                        "mine\n[profiles.a]\nmodel = \"other\"",
                        kToml, kSettings)),
            "#:schema x\nn = 5\nnote = '''\nmodel = \"é\"\n[p.ours]\n'''\n\"model\" = \"new\" # "
            "mine\n[profiles.a]\nmodel = \"other\"\n"
            "\n[p.ours]\nurl = \"u\"\nkey = \"k\"\n");
  EXPECT_EQ(must(merged("n = 1_000\nmodel = 'new'\n[p.theirs]\nurl = 't'\n[p.ours] # x\nurl = 'old'\nmine = 1\n", kToml,
                        kSettings)),
            "n = 5\nmodel = 'new'\n[p.theirs]\nurl = 't'\n[p.ours] # x\nkey = \"k\"\nurl = \"u\"\nmine = 1\n");
  EXPECT_EQ(must(merged("", kToml, kSettings)), "model = \"new\"\nn = 5\n\n[p.ours]\nurl = \"u\"\nkey = \"k\"\n");
  EXPECT_THAT(must(merged("model = 'x'\n[other]\n", kToml, kSettings)),
              ::testing::StartsWith("n = 5\nmodel = \"new\"\n[other]\n"));
}

TEST(Merge, YamlAndVariablesKeepEveryOtherLine) {
  EXPECT_EQ(must(merged("#model: x\nmodel: old # mine\nweak-model: w\nread:\n  - model: a", kYaml,
                        R"({"model":"a\\1 #b","n":5})")),
            "#model: x\nmodel: \"a\\\\1 #b\" # mine\nweak-model: w\nread:\n  - model: a\nn: 5\n");
  EXPECT_EQ(must(merged("---\n# nothing yet\n", kYaml, R"({"n":5})")), "---\n# nothing yet\nn: 5\n");
  EXPECT_EQ(must(merged("export A='x #y'\nAB=1\n", kEnv, R"({"A":"new","B":"b"})")), "export A=new\nAB=1\nB=b\n");
}

TEST(Merge, AFileAsWindowsSavesItStaysSo) {
  for (const auto& [format, text] :
       {std::pair(kJson, "{\n  \"z\": \"y\"\n}\n"), {kToml, "z = 'y'\n"}, {kYaml, "z: y\n"}, {kEnv, "z=y\n"}}) {
    const auto saved = [](const std::string& it) { return "\xef\xbb\xbf" + replace_all(it, "\n", "\r\n"); };
    EXPECT_EQ(must(merged(saved(text), format, R"({"a":"b"})")), saved(must(merged(text, format, R"({"a":"b"})"))));
  }
}

TEST(Merge, WhatCannotBeMergedIsRefusedWithItsPlace) {
  constexpr const char* kSettings = R"({"a":"b"})";
  EXPECT_EQ(merged("{\n\"x\" 1}", kJson, kSettings).error().place, "file:2");
  EXPECT_EQ(merged("\n\nx = = 1", kToml, kSettings).error().place, "file:3");
  EXPECT_FALSE(merged("[]", kJson, kSettings));
  EXPECT_FALSE(merged(std::string(100'000, '['), kJson, kSettings));
  EXPECT_FALSE(merged("p = { x = 1 }", kToml, R"({"p":{"q":{"a":"b"}}})"));
  EXPECT_FALSE(merged("p = 1", kToml, R"({"p":{"q":{"a":"b"}}})"));
  EXPECT_FALSE(merged("{x: 1}", kYaml, kSettings));
  EXPECT_FALSE(merged("a:\n  - 1\n", kYaml, kSettings));
}

TEST(Clients, EachGetsTheAddressModelAndContextAndNoKeyInItsCommand) {
  for (const std::string& name : client_names()) {
    const ClientSetup setup = must(set_up_client(name, {"http://head:1", "secret", "a \"model\"", 54321}));
    std::string files;
    for (const ClientFile& file : setup.files) {
      const std::string text = must(merge_settings("", file.format, file.settings, name));
      EXPECT_EQ(must(merge_settings(text, file.format, file.settings, name)), text);
      files += text;
    }
    EXPECT_THAT(files, AllOf(HasSubstr("http://head:1"), HasSubstr("secret"), HasSubstr("model")));
    EXPECT_EQ(contains(files, "54321"), name != "open-webui") << name;
    EXPECT_THAT(join(setup.command, " "), Not(HasSubstr("secret")));
  }
}

TEST(Target, FromAnotherMachineTheHeadsNameComesFirstAndATunnelLast) {
  v1::GatewayStatus gateway;
  gateway.add_urls("http://127.0.0.1:8433/v1");
  gateway.set_loopback_only(true);
  EXPECT_THAT(candidate_urls(gateway, "head"), ElementsAre("http://127.0.0.1:8433"));
  gateway.add_urls("http://198.18.0.1:8433/v1");
  gateway.set_loopback_only(false);
  EXPECT_THAT(candidate_urls(gateway, ""), ElementsAre("http://127.0.0.1:8433", "http://198.18.0.1:8433"));
  EXPECT_THAT(candidate_urls(gateway, "head"),
              ElementsAre("http://head:8433", "http://198.18.0.1:8433", "http://127.0.0.1:8433"));
}

}  // namespace
}  // namespace sparkd::test
