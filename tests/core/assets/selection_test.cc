#include "core/assets/selection.h"

#include "core/assets/asset.h"
#include "core/assets/choice.h"
#include "tests/support/results.h"

namespace sparkd::test {
namespace {

using namespace core;

v1::Manifest manifest_of(const Strings& paths, const std::string& commit = "c") {
  v1::Manifest manifest;
  manifest.set_commit(commit);
  for (const std::string& path : paths) {
    v1::File& file = *manifest.add_files();
    file.set_path(path);
    file.set_hash("hash");
  }
  return manifest;
}

Strings selected(const Strings& paths, const v1::Model& model = {}) {
  Strings kept;
  for (const v1::File& file : must(select_files(manifest_of(paths), model))) kept.push_back(file.path());
  return kept;
}

TEST(Selection, TakesOneFormatOfTheWeights) {
  EXPECT_THAT(
      selected({"config.json", "model.safetensors", "pytorch_model.bin", "tf_model.h5", "onnx/model.onnx",
                "original/a.pth", "metal/model.bin", "m.gguf", "head.pt", "2_Dense/pytorch_model.bin",
                "encoding/code.py"}),
      ElementsAre("config.json", "model.safetensors", "head.pt", "2_Dense/pytorch_model.bin", "encoding/code.py"));
  EXPECT_THAT(selected({"pytorch_model.bin", "flax_model.msgpack"}), ElementsAre("pytorch_model.bin"));
  const Strings mistral{"consolidated.safetensors", "model-00001-of-00001.safetensors", "model.safetensors.index.json"};
  v1::Model model;
  EXPECT_THAT(selected(mistral, model), ElementsAre(mistral[1], mistral[2]));
  model.set_consolidated(true);
  EXPECT_THAT(selected(mistral, model), ElementsAre(mistral[0]));
  model.add_allow_patterns("model*");
  model.add_ignore_patterns("*.json");
  EXPECT_THAT(selected(mistral, model), ElementsAre(mistral[1]));
}

TEST(Selection, TakesOneQuantizationWithAllItsParts) {
  const Strings paths{
      "README.md",     "m-BF16.gguf",     "F16/m-F16-00001-of-00002.gguf", "F16/m-F16-00002-of-00002.gguf",
      "m-Q4_K_M.gguf", "mmproj-BF16.gguf"};
  EXPECT_THAT(selected(paths, parse_repository("a/b:f16").value()),
              ElementsAre(paths[0], paths[2], paths[3], paths[5]));
  EXPECT_THAT(selected(paths), ElementsAre(paths[0], paths[4], paths[5]));
}

TEST(Selection, WeightsThatWereFoundOnADiskNeedAConfiguration) {
  const auto lacks = [](const Strings& paths, bool inferred = true) {
    v1::Manifest manifest = manifest_of(paths);
    manifest.set_inferred(inferred);
    return lacks_config(manifest);
  };
  EXPECT_TRUE(lacks({"model.safetensors"}));
  EXPECT_TRUE(lacks({"model.safetensors", "generation_config.json", "tokenizer_config.json"}));
  EXPECT_FALSE(lacks({"model.safetensors"}, false));
  EXPECT_FALSE(lacks({"tokenizer.json"}));
  for (const char* config : {"config.json", "unet/config.json", "adapter_config.json", "params.json", "m.gguf"})
    EXPECT_FALSE(lacks({"model.safetensors", config})) << config;
}

AssetCopy holder(const std::string& name, const v1::Manifest& manifest, bool whole, int64_t dated) {
  AssetCopy made{name, name};
  *made.local.mutable_manifest() = manifest;
  made.local.set_whole(whole);
  made.local.set_dated_unix_ms(dated);
  return made;
}

TEST(AssetChoice, AWholeCopyBeatsANewerPartAndOrderDoesNotMatter) {
  AssetCopies holders{holder("a", manifest_of({"x"}, "old"), true, 1), holder("b", manifest_of({"x"}, "new"), true, 2),
                      holder("c", manifest_of({"x"}, "newest"), false, 3)};
  do {
    EXPECT_EQ(choose_snapshot(holders).value().manifest().commit(), "new");
  } while (std::ranges::next_permutation(holders, {}, &AssetCopy::name).found);
}

TEST(AssetChoice, ABuildBeatsTheHeadsImageUntilTheHeadGetsANewerOne) {
  AssetCopies holders{{"head", "head", true}, {"builder", "builder"}};
  for (AssetCopy& it : holders) it.local.mutable_image()->set_identity(it.name);
  const auto chosen = [&] { return choose_image(holders).value().identity(); };
  holders[0].local.set_dated_unix_ms(1);
  holders[1].local.set_named_unix_ms(2);
  EXPECT_EQ(chosen(), "head");
  holders[1].local.set_built(true);
  EXPECT_EQ(chosen(), "builder");
  holders[0].local.set_dated_unix_ms(3);  // An image that was loaded has no time for its name.
  EXPECT_EQ(chosen(), "head");
}

TEST(AssetChoice, TwoPartsMakeAWhole) {
  AssetCopies holders;
  for (const int gap : {0, 1}) {
    v1::Manifest manifest = manifest_of({"1.safetensors", "2.safetensors"});
    manifest.set_inferred(true);
    manifest.mutable_files(gap)->clear_hash();
    EXPECT_FALSE(is_enough(manifest, {}));
    holders.push_back(holder(std::to_string(gap), manifest, false, 1));
  }
  EXPECT_TRUE(is_enough(choose_snapshot(holders).value().manifest(), {}));
}

}  // namespace
}  // namespace sparkd::test
