#include "core/gateway/request_body.h"

#include <nlohmann/json.hpp>

#include "core/text/text.h"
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
  for (const RequestBody::Piece& piece : body.rewritten(body.changes_for(model, defaults, forced)))
    text += piece.text();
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

}  // namespace
}  // namespace sparkd::test
