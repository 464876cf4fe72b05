#include "core/admission/missing_weights.h"

#include <map>

#include "tests/support/properties.h"
#include "tests/support/results.h"

namespace sparkd::test {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using FolderContent = std::map<std::string, std::string>;

constexpr const char* kIndex = "model.safetensors.index.json";
constexpr const char* kFirst = "model-00001-of-00002.safetensors";
constexpr const char* kSecond = "model-00002-of-00002.safetensors";
constexpr const char* kLfsPointer = "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n";

core::ModelFolder folder_with(const FolderContent& files) {
  core::ModelFolder folder{{},
                           [files](const std::string& name) {
                             return files.contains(name) ? std::optional<uint64_t>(files.at(name).size())
                                                         : std::nullopt;
                           },
                           [files](const std::string& name, size_t bytes) { return files.at(name).substr(0, bytes); }};
  for (const auto& [name, content] : files) folder.names.push_back(name);
  return folder;
}

core::Strings missing_in(const FolderContent& files) {
  return core::find_missing_weights(folder_with(files));
}

std::string index_of(const std::string& first, const std::string& second, const char* tensor = "layers.1.w") {
  return fmt::format("{{\"weight_map\": {{\"layers.0.w\": \"{}\",\r\n \"{}\":\"{}\"}}}}", first, tensor, second);
}

std::string safetensors_file() {
  const std::string header = R"({"b":{"data_offsets":[4,10]},"a":{"data_offsets":[0,4]}})";
  return static_cast<char>(header.size()) + std::string(7, '\0') + header + "0123456789";
}

TEST(MissingWeights, AShardIsMissedByTheIndexOrByTheOthersNames) {
  const std::string missing = std::string(kSecond) + " is missing";
  EXPECT_THAT(missing_in({{kIndex, index_of(kFirst, kSecond)}, {kFirst, "w"}}), ElementsAre(missing));
  EXPECT_THAT(missing_in({{kFirst, "w"}}), ElementsAre(missing));
  EXPECT_THAT(missing_in({{kSecond, "w"}}), ElementsAre(std::string(kFirst) + " is missing"));
  EXPECT_THAT(missing_in({{kIndex, index_of("a.safetensors", "b.safetensors")}, {"a.safetensors", "w"}}),
              ElementsAre("b.safetensors is missing"));
  EXPECT_EQ(missing_in({{kIndex, index_of(kFirst, kSecond)}}).size(), 2);
  EXPECT_THAT(missing_in({{"pytorch_model-00001-of-00002.bin", "w"}}),
              ElementsAre("pytorch_model-00002-of-00002.bin is missing"));
}

TEST(MissingWeights, APointerOrAShortFileIsNoWeights) {
  const std::string whole = safetensors_file();
  EXPECT_THAT(missing_in({{"model.safetensors", kLfsPointer}}),
              ElementsAre("model.safetensors is only a Git LFS pointer"));
  EXPECT_THAT(missing_in({{"model.safetensors", whole}}), IsEmpty());
  for (size_t size = 10; size < whole.size(); ++size)
    EXPECT_THAT(missing_in({{"model.safetensors", whole.substr(0, size)}}),
                ElementsAre("model.safetensors is cut short"));
}

TEST(MissingWeights, WhatAnEngineMayLoadIsNotRefused) {
  const std::string zeroth = "model-00000-of-00002.safetensors";
  for (const FolderContent& files :
       std::vector<FolderContent>{{{"config.json", "{}"}, {"weights.npz", "w"}},
                                  {{kIndex, index_of(kFirst, kSecond)}, {"model.safetensors", "w"}},
                                  {{kIndex, index_of(kFirst, kSecond)}, {"quantised.safetensors", "w"}},
                                  {{kIndex, index_of(kFirst, kSecond, "mtp.0.w")}, {kFirst, "w"}},
                                  {{kFirst, "w"}, {"consolidated.safetensors", "w"}},
                                  {{"model.safetensors", "w"}, {"pytorch_model.bin", kLfsPointer}},
                                  {{zeroth, "w"}, {kFirst, "w"}},
                                  {{kIndex, "not JSON"}, {kFirst, "w"}, {kSecond, "w"}}})
    EXPECT_THAT(missing_in(files), IsEmpty()) << files.rbegin()->first;
}

TEST(MissingWeights, ASplitGgufNeedsItsOwnPartsOnly) {
  const core::ModelFolder folder =
      folder_with({{"a-00001-of-00003.gguf", "GGUF"}, {"a-00003-of-00003.gguf", kLfsPointer}, {"b.gguf", "GGUF"}});
  EXPECT_THAT(core::find_missing_parts(folder, "a-00001-of-00003.gguf"),
              ElementsAre("a-00002-of-00003.gguf is missing", "a-00003-of-00003.gguf is only a Git LFS pointer"));
  EXPECT_THAT(core::find_missing_parts(folder, "b.gguf"), IsEmpty());
}

TEST(MissingWeights, NoIndexLeadsOutOfTheFolderOrSpoilsWholeWeights) {
  for_all([] {
    const std::string index = text_from({"\"w\":", "\"", "../", "/", "a.bin\"", kFirst, "\\", "\xff", ","});
    RC_ASSERT(missing_in({{kIndex, index}, {kFirst, "w"}, {kSecond, "w"}}).empty());
    for (const std::string& fault : missing_in({{kIndex, index}}))
      RC_ASSERT(!fault.starts_with('/') && !core::contains("/" + fault, "/../"));
  });
}

}  // namespace
}  // namespace sparkd::test
