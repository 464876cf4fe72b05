#include "core/derive/sizing.h"
#include "core/text/sizes.h"
#include "tests/support/properties.h"
#include "tests/support/results.h"

namespace sparkd::test {
namespace {

using core::kGiB;

// Each token takes 256 KiB.
core::ModelMetadata model_of(uint64_t weights_gib, uint64_t heads = 64, uint64_t context = 131'072) {
  core::ModelMetadata model{.weight_bytes = weights_gib * kGiB};
  model.shape.context_tokens = context;
  model.shape.dividends = {heads};
  model.shape.attention.assign(64, {8, 256});
  return model;
}

std::vector<core::OfferedNode> sparks_of(const std::vector<uint64_t>& sizes_gib) {
  std::vector<core::OfferedNode> nodes;
  nodes.reserve(sizes_gib.size());
  for (const uint64_t size : sizes_gib) nodes.push_back({fmt::format("spark-{}", nodes.size() + 1), size * kGiB});
  return nodes;
}

core::Sizing sized(const core::ModelMetadata& model, const std::vector<uint64_t>& sizes_gib) {
  return core::choose_size(model, sparks_of(sizes_gib), {}).value_or(core::Sizing{.tensor_parallel = 0});
}

TEST(Sizing, AModelTakesAnotherNodeForAUsefulContextAndManagesWithoutOne) {
  EXPECT_EQ(sized(model_of(80), {121, 121}).shards(), 1);
  EXPECT_EQ(sized(model_of(80), {121, 121}).context_tokens, 76'800);
  EXPECT_EQ(sized(model_of(100), {121, 121}).shards(), 2);
  const core::Sizing alone = sized(model_of(100), {121});
  EXPECT_EQ(std::tuple(alone.shards(), alone.fraction, alone.context_tokens), std::tuple(1U, 0.9, 19'456U));
  EXPECT_EQ(sized(model_of(105), {121}).shards(), 0);
}

TEST(Sizing, OnlyAModelThatNeedsTheLargerNodesIsPinnedToThem) {
  EXPECT_THAT(sized(model_of(10), {60, 121}).pinned_nodes, IsEmpty());
  EXPECT_THAT(sized(model_of(70), {60, 121}).pinned_nodes, ElementsAre("spark-2"));
  EXPECT_EQ(sized(model_of(60), {60, 60}).shards(), 2);
  EXPECT_EQ(sized(model_of(150), {121, 60}).shards(), 0);
}

TEST(Sizing, WhateverIsChosenFitsAndIsAllowed) {
  for_all([] {
    const core::ModelMetadata model =
        model_of(*rc::gen::inRange<uint64_t>(1, 900), *rc::gen::element<uint64_t>(8, 20, 48),
                 *rc::gen::element<uint64_t>(512, 32'768, 1 << 20));
    const auto sizes = *rc::gen::container<std::vector<uint64_t>>(*rc::gen::inRange<size_t>(1, 9),
                                                                  rc::gen::element<uint64_t>(60, 121));
    const core::Sizing size = sized(model, sizes);
    if (size.shards() == 0) {
      RC_ASSERT(!core::contains(core::explain_misfit(model, sparks_of(sizes), {}).cause, "by 0 "));
      return;
    }
    const auto share = static_cast<uint64_t>(size.fraction * static_cast<double>(size.node.memory_bytes));
    const uint64_t request = core::request_bytes(model.shape, size.context_tokens, size.tensor_parallel, 2);
    RC_ASSERT(size.weight_bytes + (request / size.pipeline_parallel) + (4 * kGiB) <= share);
    RC_ASSERT(share + (12 * kGiB) <= size.node.memory_bytes + 1);
    RC_ASSERT(core::splits_among(model.shape, size.tensor_parallel));
    RC_ASSERT(std::ranges::count_if(sizes, [&](uint64_t it) { return it * kGiB >= size.node.memory_bytes; }) >=
              size.shards());
  });
}

}  // namespace
}  // namespace sparkd::test
