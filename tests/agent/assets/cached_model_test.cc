#include "agent/assets/cached_model.h"

#include "tests/support/folders.h"

namespace sparkd::test {
namespace {

class ModelCache : public ::testing::Test {
 protected:
  ModelCache() {
    cache.write("hub/models--org--m/refs/main", "new");
    cache.write("hub/models--org--m/snapshots/old/config.json", "");
    for (const char* file : {"m-BF16.gguf", "m-F16.gguf", "m-Q4_K_M.gguf", "Q8_0/m-Q8_0-00002-of-00002.gguf",
                             "Q8_0/m-Q8_0-00001-of-00002.gguf", "mmproj-BF16.gguf", "mmproj-F16.gguf"}) {
      cache.write(fmt::format("hub/models--org--m/snapshots/new/{}", file), "");
    }
    model.set_repository("org/m");
  }

  agent::CachedModel find() const { return agent::find_model(cache.path(), model).value_or(agent::CachedModel()); }

  TempFolder cache;
  v1::Model model;
};

TEST_F(ModelCache, FollowsTheBranchUnlessACommitIsPinned) {
  EXPECT_EQ(find().snapshot, "hub/models--org--m/snapshots/new");
  model.set_revision("old");
  EXPECT_EQ(find().commit, "old");
  model.set_revision("other");
  EXPECT_EQ(find().commit, "");
}

TEST_F(ModelCache, PicksTheGgufFileAndItsProjector) {
  model.set_gguf(true);
  for (const auto& [wanted, file] : std::map<std::string, std::string>{
           {"", "m-Q4_K_M.gguf"}, {"f16", "m-F16.gguf"}, {"Q8_0", "m-Q8_0-00001-of-00002.gguf"}, {"Q2_K", ""}}) {
    model.set_quantization(wanted);
    EXPECT_EQ(find().file.filename(), file) << wanted;
  }
  model.clear_quantization();
  EXPECT_EQ(find().projector.filename(), "mmproj-F16.gguf");
  model.set_projector("bf16");
  EXPECT_EQ(find().projector.filename(), "mmproj-BF16.gguf");
}

}  // namespace
}  // namespace sparkd::test
