#include "core/assets/asset.h"
#include "core/assets/choice.h"
#include "core/assets/listing.h"
#include "core/fabric/paths.h"
#include "core/text/url.h"
#include "tests/support/plans.h"
#include "tests/support/properties.h"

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

TEST(Repository, EachPartOfItsNameHasALimit) {
  const std::string longest(120, 'a');
  EXPECT_TRUE(parse_repository(longest + "/" + longest + ":f16"));
  EXPECT_FALSE(parse_repository(longest + "a/b"));
  EXPECT_FALSE(parse_repository("b/a" + longest));
}

TEST(Listing, AnyPageGivesOnlySafeNamesAndRealHashes) {
  for_all(
      [] {
        const std::string page =
            fmt::format(R"([{{"type": "file", "size": {}, "oid": "{}", "path": "{}"}}])", text_from({"1", "-", "e9"}),
                        text_from({std::string(40, 'a'), "/.."}), text_from({"a", "/", ".", "..", "\\u0000", "\""}));
        v1::Manifest manifest;
        (void)add_tree_page(page, manifest);
        for (const v1::File& file : manifest.files()) {
          RC_ASSERT(file.hash() == std::string(40, 'a'));
          for (const char* odd : {"/../", "/./", "//"}) RC_ASSERT_FALSE(contains("/" + file.path() + "/", odd));
        }
      },
      100);
  for_all([](const std::string& noise) {
    RC_ASSERT(read_cached_tree(noise).empty());
    RC_ASSERT(std::ranges::all_of(read_shard_index(": \"" + noise + ".bin\""), is_safe_path));
  });
}

TEST(Listing, AHugeFileIsAskedForInPieces) {
  constexpr uint64_t kHuge = 400'000'000'000;
  EXPECT_EQ(next_range(0, 100), "");
  EXPECT_EQ(next_range(7, 100), "bytes=7-");
  EXPECT_EQ(next_range(0, kHuge), "bytes=0-1073741823");
  EXPECT_EQ(next_range(kHuge - 2, kHuge), "bytes=399999999998-399999999999");
}

TEST(Listing, ReadsTheHubsHeaders) {
  EXPECT_EQ(next_page(R"(<https://h/a>; rel="prev", <https://h/b?c=1,2>; rel="next")"), "https://h/b?c=1,2");
  EXPECT_EQ(seconds_to_wait(R"("api";r=0;t=55)", "3"), 55);
  EXPECT_EQ(seconds_to_wait(R"("api";r=20;t=55)", "3"), 3);
  EXPECT_EQ(seconds_to_wait("", "99999"), 600);
  EXPECT_EQ(origin_of("HTTPS://Hub.example/a"), "https://hub.example");
  for (const char* other :
       {"https://hub.example.net/", "https://hub.example@other/", "https://hub.example:8/", "http://hub.example/"})
    EXPECT_NE(origin_of(other), "https://hub.example");
}

AssetCopy holder(const std::string& name, const v1::Manifest& manifest, bool whole, int64_t dated) {
  AssetCopy made{name, name};
  *made.holding.mutable_manifest() = manifest;
  made.holding.set_whole(whole);
  made.holding.set_dated_unix_ms(dated);
  return made;
}

TEST(Choice, AWholeCopyBeatsANewerPartAndOrderDoesNotMatter) {
  AssetCopies holders{holder("a", manifest_of({"x"}, "old"), true, 1), holder("b", manifest_of({"x"}, "new"), true, 2),
                      holder("c", manifest_of({"x"}, "newest"), false, 3)};
  do {
    EXPECT_EQ(choose_snapshot(holders).value().manifest().commit(), "new");
  } while (std::ranges::next_permutation(holders, {}, &AssetCopy::name).found);
}

TEST(Choice, TwoPartsMakeAWhole) {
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

TEST(Ways, SparksUseBothTwinsAndFallBackOnTheirAddresses) {
  std::map<std::string, v1::Inventory> nodes;
  for (const Host& host : ideal_sparks(2)) nodes[host.name] = host.inventory;
  const std::vector<TransferPath> ways = find_transfer_paths(nodes, "spark-1", "spark-2");
  ASSERT_EQ(ways.size(), 3);
  EXPECT_THAT((std::vector{ways[0].kind, ways[1].kind, ways[2].kind}),
              ElementsAre(v1::Route::FABRIC, v1::Route::FABRIC, v1::Route::ADDRESS));
  EXPECT_NE(ways[0].hops.at(0).address, ways[1].hops.at(0).address);
  for (v1::Interface& interface : *nodes["spark-1"].mutable_interfaces()) interface.clear_rdma_device();
  EXPECT_GT(find_transfer_paths(nodes, "spark-1", "spark-2").front().kind, v1::Route::RELAYED);
}

Strings fetched(const std::string& rest) {
  Strings names;
  for (const v1::FetchRequest errand =
           fetch_request_of(Request("model: a/main\ncontainer: i\n" + rest).plan().ranks(0).spec(), "");
       const v1::Asset& it : errand.assets()) {
    if (it.has_model())
      names.push_back(name_of(it) + (it.model().revision().empty() ? "" : "@" + it.model().revision()));
  }
  return names;
}

TEST(Errands, HoldDraftModelsHoweverTheyAreNamed) {
  for (const char* rest :
       {R"(command: "vllm serve {model} --speculative-config '{\"method\": \"a/b\", \"model\": \"a/draft\"}'")",
        "command: vllm serve {model} --speculative_config.model=a/draft",
        "defaults: {speculative_config: {model: a/draft, num_speculative_tokens: 3}}",
        "runtime: sglang\ndefaults: {speculative_draft_model_path: a/draft}",
        "env: {DRAFT_MODEL: a/draft}\ncommand: vllm serve {model} --speculative-model $DRAFT_MODEL"})
    EXPECT_THAT(fetched(rest), ElementsAre("a/main", "a/draft")) << rest;
  EXPECT_THAT(fetched("command: vllm serve {model} --draft-model a/d --speculative-draft-model-revision v2"),
              ElementsAre("a/main", "a/d@v2"));
  EXPECT_THAT(fetched("command: vllm serve {model} --draft-model /models/d --chat-template mods/t"),
              ElementsAre("a/main"));
}

TEST(Errands, LeaveOutWhatTheEngineKeepsElsewhere) {
  for (const char* rest : {"env: {HF_HOME: /data}", "command: vllm serve {model} --download-dir /data",
                           "distribution_config: {models: {enabled: false}}"})
    EXPECT_THAT(fetched(rest), IsEmpty()) << rest;
  EXPECT_THAT(fetched("env: {HF_HOME: /cache/huggingface}"), ElementsAre("a/main"));
}

TEST(Figures, RatesAndProgress) {
  EXPECT_EQ(must(parse_rate("1.5GB/s")), 1'500'000'000);
  for (const char* wrong : {"", "5", "0MB", "-1G", "10kB"})
    EXPECT_THAT(error_of(parse_rate(wrong)), HasSubstr("500MB"));
  v1::Transfer transfer;
  transfer.set_done_bytes(1'500'000'000);
  transfer.set_total_bytes(21'300'000'000);
  transfer.set_bytes_per_second(110e6);
  EXPECT_EQ(figures_of(transfer), "1.5 GB of 21.3 GB, 110 MB/s, 3 min left");
}

}  // namespace
}  // namespace sparkd::test
