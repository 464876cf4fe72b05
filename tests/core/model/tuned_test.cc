#include "core/model/tuned.h"

#include "tests/support/results.h"

namespace sparkd::test {
namespace {

using namespace core;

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

TEST(TunedFiles, SglangCountsInt4InBytesAndTakesNoVersionKey) {
  const std::string content =
      R"({"triton_version": "3.6.0+git1", "1": {"BLOCK_SIZE_M": 1, "BLOCK_SIZE_N": 1, "BLOCK_SIZE_K": 1, "GROUP_SIZE_M": 1, "SPLIT_K": 1}})";
  const core::TunedFile made = must(core::for_sglang({"E=256,N=512,device_name=X,dtype=int4_w4a16.json", content}, ""));
  EXPECT_EQ(made.name, "configs/triton_3_6_0/E=256,N=256,device_name=X,dtype=int4_w4a16.json");
  EXPECT_THAT(made.content, Not(HasSubstr("SPLIT_K")));
  EXPECT_EQ(error_of(core::check_tuned_file(made.name, made.content)), "no error");
  EXPECT_THAT(error_of(core::check_tuned_file(made.name, content)), HasSubstr("SGLang would crash"));
}

}  // namespace
}  // namespace sparkd::test
