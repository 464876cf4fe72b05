#include "core/text/text.h"

#include "core/model/join_token.h"
#include "core/model/names.h"
#include "core/model/tuned.h"
#include "tests/support/properties.h"
#include "tests/support/results.h"

namespace sparkd::test {
namespace {

using namespace core;

TEST(Printable, KeepsTextAndDisarmsTheRest) {
  EXPECT_EQ(printable("é\t漢\n"), "é\t漢\n");
  EXPECT_EQ(printable("\x1b[1;31mred\x1b[0m"), "red");
  EXPECT_EQ(printable("\x1b]0;title\x07 \xff \xc2\x9b \xed\xa0\x80"), R"(\x1b]0;title\x07 \xff \xc2\x9b \xed\xa0\x80)");
}

TEST(Printable, ChangesNothingTheSecondTime) {
  for_all([](const std::string& bytes) { RC_ASSERT(printable(printable(bytes)) == printable(bytes)); });
}

TEST(Nearest, SuggestsOnlyLikelyTypos) {
  EXPECT_EQ(nearest("comand", {"container", "command"}), "command");
  EXPECT_EQ(nearest("modle", {"mode", "model"}), "model");
  EXPECT_EQ(nearest("banana", {"container", "command"}), "");
}

TEST(Names, AreSafeInPathsAndLabels) {
  EXPECT_EQ(name_from("Qwen3.5 (fast)/v2"), "Qwen3.5-fast-v2");
  for (const char* bad : {"", "..", "-x", "a/b", "a b", "a\"b", "é"})
    EXPECT_THAT(error_of(check_name(bad, "node")), HasSubstr("--name")) << bad;
  for_all([](const std::string& text) {
    RC_ASSERT(name_from(text).empty() || check_name(name_from(text), "node").has_value());
  });
}

JoinToken some_token() {
  return {{"192.0.2.7", "127.0.0.1"}, 7433, std::string(64, 'a'), std::string(32, '5')};
}

TEST(JoinToken, ReadsBackWithBlanksAround) {
  EXPECT_EQ(must(decode_token(" " + encode_token(some_token()) + "\r\n")), some_token());
}

TEST(JoinToken, AnyChangedOrMissingCharacterIsNoticed) {
  const std::string text = encode_token(some_token());
  for (size_t at = 0; at < text.size(); ++at) {
    std::string changed = text;
    changed[at] = changed[at] == '0' ? '1' : '0';
    EXPECT_THAT(error_of(decode_token(changed)), HasSubstr("sparkd token")) << at;
    EXPECT_FALSE(decode_token(text.substr(0, at))) << at;
  }
}

TEST(Tuned, AcceptsWhatTheTunerWrites) {
  const std::string entry =
      R"({"BLOCK_SIZE_M":16,"BLOCK_SIZE_N":64,"BLOCK_SIZE_K":128,"GROUP_SIZE_M":1,"num_warps":4})";
  EXPECT_TRUE(check_tuned_file("E=256,N=512,device_name=NVIDIA_GB10,dtype=fp8_w8a8,block_shape=[128,128].json",
                               R"({"triton_version":"3.6.0","1":)" + entry + "}"));
  const std::string name = "E=8,N=64,device_name=NVIDIA_GB10.json";
  EXPECT_THAT(error_of(check_tuned_file("best.json", "{}")), HasSubstr("never look for"));
  EXPECT_THAT(error_of(check_tuned_file("E=8,N=64,device_name=../x.json", "{}")), HasSubstr("never look for"));
  EXPECT_THAT(error_of(check_tuned_file(name, R"({"model":)" + entry + "}")), HasSubstr("`model` is not a batch size"));
  EXPECT_THAT(error_of(check_tuned_file(name, R"({"1":{"BLOCK_SIZE_M":0}})")), HasSubstr("BLOCK_SIZE_M"));
  EXPECT_THAT(error_of(check_tuned_file(name, "{\n\"1\": ,")), HasSubstr("line 2"));
  EXPECT_THAT(error_of(check_tuned_file(name, std::string(100000, '['))), HasSubstr("nested"));
  EXPECT_THAT(error_of(check_tuned_file(name, "[]")), HasSubstr("no configuration"));
}

}  // namespace
}  // namespace sparkd::test
