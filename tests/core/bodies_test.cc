// What the gateway reads of requests and replies, and of a cluster file.
#include <nlohmann/json.hpp>

#include "core/cluster_file/cluster_file.h"
#include "core/gateway/reply_reader.h"
#include "core/gateway/request_body.h"
#include "core/gateway/routes.h"
#include "tests/support/properties.h"
#include "tests/support/results.h"

namespace sparkd::test {
namespace {

using namespace core;
using nlohmann::json;

Result<RequestBody> body_of(std::string_view text, size_t piece = 1, const char* type = "application/json") {
  RequestBody body(type, text.size());
  for (size_t at = 0; at < text.size(); at += piece) TRY(body.add(text.substr(at, piece)));
  TRY(body.finish());
  return body;
}

std::string sent(const RequestBody& body, const std::string& model, const std::string& defaults = "",
                 const std::string& forced = "") {
  std::string text;
  for (const RequestBody::Piece& piece : body.rewritten(model, defaults, forced)) text += piece.text();
  return text;
}

json any_json(int depth) {
  const auto text = [] { return *rc::gen::element<std::string>("model", "a\"", "\\", "},", "é\n", ""); };
  const int kind = *rc::gen::inRange(0, depth > 0 ? 6 : 4);
  if (kind < 4) return std::array<json, 4>{json(), json(true), json(-1.5e-7), json(text())}.at(kind);
  json value = kind == 4 ? json::array() : json::object();
  for (int count = *rc::gen::inRange(0, 4); count > 0; --count)
    (kind == 4 ? value.emplace_back() : value[text()]) = any_json(depth - 1);
  return value;
}

TEST(RequestBody, AnyObjectInAnyPiecesKeepsAllButItsModel) {
  for_all([] {
    json request{{"model", "asked"}, {"messages", any_json(3)}, {"x", any_json(2)}};
    const std::string text = request.dump(*rc::gen::element(-1, 1), ' ', *rc::gen::arbitrary<bool>());
    const RequestBody body = must(body_of(text, *rc::gen::inRange<size_t>(1, 40)));
    RC_ASSERT(body.model() == "asked");
    RC_ASSERT(sent(body, "asked") == text);
    request["model"] = "served";
    RC_ASSERT(json::parse(sent(body, "served")) == request);
  });
}

TEST(JsonScanner, AgreesWithTheLibraryOnWhatIsAnObject) {
  int sound = 0;
  for_all(
      [&] {
        std::string text = json{{"a", any_json(3)}}.dump();
        const size_t at = *rc::gen::inRange<size_t>(0, text.size());
        if (!contains("{}[],:", text.substr(at, 1))) return;
        text.replace(at, 1, *rc::gen::element("", "{", "}", "[", "]", ",", ":", ",,", " "));
        JsonScanner scanner;
        const bool whole = scanner.feed(text, [](const JsonScanner::Member& /*member*/) {}) && scanner.is_whole();
        RC_ASSERT(whole == json::parse(text, nullptr, false).is_object());
        sound += whole ? 1 : 0;
      },
      5000);
  EXPECT_GT(sound, 50);
}

TEST(RequestBody, WhatIsNotChangedStaysByteForByte) {
  const RequestBody body =
      must(body_of(R"({"seed" : 18446744073709551617,"model":"a","stream":true,"n":1.0E0,"t":"\u00e9"})"));
  EXPECT_TRUE(body.streams());
  EXPECT_EQ(sent(body, "b"), R"({"model":"b","seed" : 18446744073709551617,"stream":true,"n":1.0E0,"t":"\u00e9"})");
}

TEST(RequestBody, NoSpellingOrRepeatEscapesAForcedParameter) {
  const RequestBody body =
      must(body_of(R"({"model":"x","mod\u0065l":"a","n":7,"\u006e":8,"k":{"on":true,"b":1},"d":null,"e":2})"));
  EXPECT_EQ(body.model(), "a");
  EXPECT_EQ(sent(body, "a", R"({"d":1,"e":1,"k":{"b":2,"c":3}})", R"({"n":1,"k":{"on":false}})"),
            R"({"model":"a","d":1,"k":{"b":1,"c":3,"on":false},"n":1,"e":2})");
}

TEST(RequestBody, SaysWhatIsWrong) {
  EXPECT_THAT(error_of(body_of(R"({"model":"a",})")), HasSubstr("byte 14"));
  EXPECT_THAT(error_of(body_of(R"({"model":"a")")), HasSubstr("not a whole"));
  EXPECT_THAT(error_of(body_of(R"({"model":1,"in":{"model":"a"}})")), HasSubstr("names no model"));
  EXPECT_THAT(error_of(body_of("{\"a\":" + std::string(100000, '['))), HasSubstr("256 levels"));
  EXPECT_THAT(error_of(body_of("{" + join(Strings(2000, "\"a\":1"), ",") + "}")), HasSubstr("1024 fields"));
}

TEST(RequestBody, AFormKeepsItsFile) {
  const auto part = [](const std::string& disposition, const std::string& value) {
    return fmt::format("--b\r\nContent-Disposition: form-data; {}\r\n\r\n{}\r\n", disposition, value);
  };
  const std::string file = part(R"(filename="model"; name="file")", std::string("\0\xff\r\n--\r\n--c", 11));
  constexpr const char* kType = "multipart/form-data; boundary=\"b\"";
  for (const size_t piece : {1, 7, 1000}) {
    const RequestBody body = must(body_of(file + part(R"(name="model")", "speech") + "--b--\r\n", piece, kType));
    EXPECT_EQ(body.model(), "speech");
    EXPECT_EQ(sent(body, "whisper", R"({"language":"de"})"),
              part(R"(name="model")", "whisper") + part(R"(name="language")", "de") + file + "--b--\r\n");
  }
  EXPECT_THAT(error_of(body_of(file, 9, kType)), HasSubstr("has no end"));
}

TEST(RequestBody, NoTextUpsetsAForm) {
  for_all(
      [] {
        const std::string text =
            text_from({"--b", "\r\n", "\r\n--b", "--", "\r\nContent-Disposition: x; name=model\r\n\r\n", "m"});
        const auto read = [](const std::string& it) { return body_of(it, 3, "multipart/form-data; boundary=b"); };
        if (const Result<RequestBody> body = read(text)) RC_ASSERT(must(read(sent(*body, "other"))).model() == "other");
      },
      3000);
}

ReplyReader after(Dialect dialect, const Strings& events, size_t piece = 3) {
  const bool streams = events.size() > 1;
  const std::string text =
      streams ? ": hello\r\n\r\nevent: x\ndata: " + join(events, "\r\n\r\ndata:") + "\n\n" : events.front();
  ReplyReader reader(dialect, streams);
  for (size_t at = 0; at < text.size(); at += piece) reader.feed(std::string_view(text).substr(at, piece));
  EXPECT_EQ(reader.is_between_events(), streams);
  return reader;
}

TEST(ReplyReader, TakesTheUsageOfEachDialectOrElseCountsEvents) {
  const auto tokens = [](const ReplyReader& it) {
    return fmt::format("{} {}", it.prompt_tokens(), it.generated_tokens());
  };
  const std::string token = R"({"choices":[{"delta":{"content":"\"usage\":{"}}]})";
  EXPECT_EQ(tokens(after(Dialect::kOpenAi, {R"({"choices":[{"delta":{"content":""}}]})", token, token, "[DONE]"})),
            "0 2");
  EXPECT_EQ(tokens(after(Dialect::kOpenAi, {token, R"({"usage":{"prompt_tokens":7,"completion_tokens":9}})"})), "7 9");
  EXPECT_EQ(tokens(after(Dialect::kAnthropic, {R"({"message":{"usage":{"input_tokens":7,"output_tokens":0}}})",
                                               R"({"usage":{"output_tokens":9}})"})),
            "7 9");
  EXPECT_EQ(tokens(after(Dialect::kResponses, {R"({"usage":{"input_tokens":7,"output_tokens":9}})"})), "7 9");
}

TEST(ReplyReader, FindsAReplyThatRanOutWhileReasoning) {
  const std::vector<std::tuple<Dialect, std::string, std::string, std::string>> cases{
      {Dialect::kOpenAi, R"({"choices":[{"delta":{"reasoning_content":"a","content":""}}]})",
       R"({"choices":[{"delta":{"tool_calls":[{"function":{"name":"f"}}]}}]})",
       R"({"choices":[{"finish_reason":"length"}]})"},
      {Dialect::kAnthropic, R"({"delta":{"thinking":"a"}})", R"({"delta":{"text":"b"}})",
       R"({"delta":{"stop_reason":"max_tokens"}})"},
      {Dialect::kResponses, R"({"delta":"a","type":"response.reasoning_text.delta"})",
       R"({"type":"response.output_text.delta"})",
       R"({"response":{"incomplete_details":{"reason":"max_output_tokens"}}})"}};
  for (const auto& [dialect, thought, content, end] : cases) {
    EXPECT_TRUE(after(dialect, {thought, end}).ran_out_while_reasoning()) << thought;
    EXPECT_FALSE(after(dialect, {thought, content, end}).ran_out_while_reasoning()) << thought;
    EXPECT_FALSE(after(dialect, {thought, thought}).ran_out_while_reasoning()) << thought;
  }
  EXPECT_TRUE(after(Dialect::kOpenAi,
                    {R"({"choices":[{"message":{"content":null,"reasoning":"a"},"finish_reason":"length"}]})"})
                  .ran_out_while_reasoning());
}

TEST(Url, HasABaseAndNoWayToAddAHeader) {
  EXPECT_EQ(must(parse_base_url("https://[::1]/api/v1/")), (Url{true, "::1", 443, "https://[::1]", "/api/v1"}));
  EXPECT_EQ(must(parse_base_url("http://box:8000")).path, "/v1");
  for (const char* text : {"box", "http://a:0", "http://u:p@a", "http://a/?k=1", "http://a/\r\nx: y"})
    EXPECT_FALSE(parse_base_url(text)) << text;
}

TEST(ClusterFile, BecomesTheParametersOfRun) {
  const ClusterFile file = must(parse_cluster_file(
      "deployments:\n  q: {recipe: r.yaml, tp: 2, nodes: a, options: {c: {k: [1]}}, on_demand: yes, args: [--x, 1]}\n"
      "aliases:\n  short: q\n  long: {model: q, force: {k: {enable_thinking: false}}}\n",
      "c.yaml"));
  EXPECT_EQ(file.deployments.at(0).parameters,
            (std::map<std::string, Strings>{{"--name", {"q"}},
                                            {"RECIPE", {"r.yaml"}},
                                            {"--tp", {"2"}},
                                            {"--node", {"a"}},
                                            {"--option", {R"(c={"k":[1]})", "sparkd.on_demand=true"}}}));
  EXPECT_THAT(file.deployments[0].arguments, ElementsAre("--x", "1"));
  EXPECT_EQ(file.aliases.at(1).forced(), R"({"k":{"enable_thinking":false}})");
  EXPECT_THAT(error_of(parse_cluster_file("\ndeployment: {}", "c.yaml")),
              AllOf(HasSubstr("c.yaml:2"), HasSubstr("did you mean")));
  EXPECT_THAT(error_of(parse_cluster_file("version: 2", "c.yaml")), HasSubstr("only version 1"));
}

TEST(ClusterFile, AnyTextIsReadOrRefusedWithItsPlace) {
  for_all(
      [] {
        const std::string text = text_from({"deployments:", "aliases:", "\n", "\n  ", "\n    ", "a:", " b",
                                            "recipe:", "env:", "force:", " {}", " [", "]", " ~", "url:"});
        const Result<ClusterFile> file = parse_cluster_file(text, "c.yaml");
        RC_ASSERT((file || (file.error().place.starts_with("c.yaml") && !file.error().remedy.empty())));
      },
      1000);
}

}  // namespace
}  // namespace sparkd::test
