#include "core/derive/shape.h"
#include "core/derive/parsers.h"
#include "tests/support/properties.h"
#include "tests/support/results.h"

namespace sparkd::test {
namespace {

uint64_t bytes_for(const std::string& members, uint64_t tokens, uint32_t ranks = 1) {
  return core::request_bytes(must(core::shape_of_config("{" + members + "}")), tokens, ranks, 2);
}

TEST(ModelShape, EachKindOfLayerHasItsOwnCost) {
  const std::string heads =
      R"("num_hidden_layers": 4, "num_attention_heads": 8, "num_key_value_heads": 2, "head_dim": 16)";
  EXPECT_EQ(bytes_for(heads, 10), 10 * 4 * 2 * 2 * 16 * 2);
  EXPECT_EQ(bytes_for(heads, 10, 8), 10 * 4 * 2 * 16 * 2) << "no rank has less than one KV head";
  EXPECT_EQ(bytes_for(heads + R"(, "kv_lora_rank": 512, "qk_rope_head_dim": 64)", 10, 2), 10 * 4 * 576 * 2);
  EXPECT_EQ(bytes_for(heads + R"(, "sliding_window": 8, "layer_types": ["sliding_attention"])", 1 << 20), 8200 * 128);
  EXPECT_EQ(bytes_for(heads + R"(, "hybrid_override_pattern": "M-*E", "mamba_num_heads": 2, "mamba_head_dim": 3,
                                   "ssm_state_size": 5, "time_step_limit": [0.0, Infinity])",
                      10),
            (10 * 128) + (2 * 4 * 2 * 3 * 5));
}

TEST(ModelShape, TheRanksMustDivideEveryKindOfHeadAndBlock) {
  const auto sizes = [](const std::string& members) {
    const core::ModelShape shape = must(core::shape_of_config(R"({"num_hidden_layers": 4, )" + members + "}"));
    std::vector<uint32_t> allowed;
    for (uint32_t ranks = 1; ranks <= 8; ++ranks) {
      if (core::splits_among(shape, ranks)) allowed.push_back(ranks);
    }
    return allowed;
  };
  EXPECT_THAT(sizes(R"("num_attention_heads": 48, "num_key_value_heads": 8)"), ElementsAre(1, 2, 4, 8));
  EXPECT_THAT(sizes(R"("num_attention_heads": 24, "num_key_value_heads": 3)"), ElementsAre(1, 3, 6));
  EXPECT_THAT(sizes(R"("num_attention_heads": 32, "linear_num_key_heads": 2)"), ElementsAre(1, 2));
  EXPECT_THAT(sizes(R"("num_attention_heads": 32, "intermediate_size": 768,
                       "quantization_config": {"weight_block_size": [128, 128]})"),
              ElementsAre(1, 2));
}

TEST(ModelShape, NoConfigurationBreaksTheArithmetic) {
  for_all([] {
    const std::string members =
        text_from({R"("num_attention_heads":3,)", R"("num_attention_heads":0,)", R"("num_key_value_heads":-1,)",
                   R"("num_hidden_layers":1024,)", R"("head_dim":1e30,)", R"("hidden_size":"x",)",
                   R"("layer_types":[1,null,"mamba"],)", R"("text_config":{"n_layer":2},)", R"("architectures":[],)",
                   R"("rope_scaling":{"type":"yarn","factor":NaN},)",
                   R"("quantization_config":{"weight_block_size":[0],"group_size":-1},)", R"("quantization_config":7,)",
                   R"("num_experts":8,)", R"("linear_attn_config":{"full_attn_layers":["a",2]},)"});
    const core::ModelShape shape = must(core::shape_of_config("{" + members + R"("end":0})"));
    RC_ASSERT(core::splits_among(shape, 1));
    RC_ASSERT(core::request_bytes(shape, 1000, 2, 2) <= core::request_bytes(shape, 2000, 1, 2));
  });
}

std::string little_endian(uint64_t value, int width) {
  std::string bytes;
  for (; width > 0; --width, value >>= 8U) bytes += static_cast<char>(value);
  return bytes;
}

std::string gguf_text(const std::string& text) {
  return little_endian(text.size(), 8) + text;
}

std::string small_gguf() {
  const auto number = [](const std::string& key, uint64_t value) {
    return gguf_text("x." + key) + little_endian(4, 4) + little_endian(value, 4);
  };
  return "GGUF" + little_endian(3, 4) + little_endian(0, 8) + little_endian(5, 8) + gguf_text("general.architecture") +
         little_endian(8, 4) + gguf_text("x") + number("block_count", 3) + number("attention.key_length", 8) +
         number("attention.value_length", 4) + gguf_text("x.attention.head_count_kv") + little_endian(9, 4) +
         little_endian(0, 4) + little_endian(3, 8) + std::string("\2\0\1", 3);
}

TEST(Gguf, GivesHeadsByLayerAndKeepsWhatCameBeforeACut) {
  const std::string bytes = small_gguf();
  const core::GgufHeader whole = must(core::read_gguf_header(bytes + "tensors"));
  EXPECT_TRUE(whole.whole);
  EXPECT_EQ(core::request_bytes(core::shape_of_gguf(whole), 10, 1, 2), 10 * 3 * 12 * 2);
  const core::GgufHeader cut = must(core::read_gguf_header(bytes.substr(0, bytes.size() - 1)));
  EXPECT_FALSE(cut.whole);
  EXPECT_EQ(cut.numbers.size(), 3);
  EXPECT_THAT(error_of(core::read_gguf_header("version https://git-lfs")), HasSubstr("Git LFS"));
}

TEST(Gguf, ADamagedHeaderIsRefusedOrReadWithinItsLimits) {
  for_all([] {
    std::string bytes = small_gguf();
    for (int count = 0; count < 3; ++count)
      bytes[*rc::gen::inRange<size_t>(4, bytes.size())] = *rc::gen::arbitrary<char>();
    const Result<core::GgufHeader> header = core::read_gguf_header(bytes);
    const bool sound = header ? core::shape_of_gguf(*header).attention.size() <= 1024 : !header.error().remedy.empty();
    RC_ASSERT(sound);
  });
}

TEST(Parsers, AModelThatOnlyDropsOldThoughtsGetsNoReasoningParser) {
  const std::string shared =
      "{% if tools %}<tool_call>{% endif %}{{ text.split('</think>') }}{% if add_generation_prompt %}";
  EXPECT_EQ(core::choose_parsers(shared, "", "Model").reasoning, "");
  EXPECT_EQ(core::choose_parsers(shared, "", "Model-Thinking").reasoning, "qwen3");
  EXPECT_EQ(core::choose_parsers(shared + "<think>", "", "Model-Instruct").reasoning, "qwen3");
  EXPECT_EQ(core::choose_parsers(shared, "", "Model-Instruct").tool_calls, "hermes");
}

TEST(Parsers, MarkersWithoutToolsGiveNoToolParserAndToolsWithoutMarkersAreNoticed) {
  const core::Parsers distilled = core::choose_parsers("<｜tool▁calls▁begin｜>```json<think>", "", "Model");
  EXPECT_EQ(std::tie(distilled.has_tools, distilled.tool_calls, distilled.reasoning),
            std::tuple(false, "", "deepseek_r1"));
  const core::Parsers unknown = core::choose_parsers("{%- for tool in tools %}<own>", "", "Model");
  EXPECT_EQ(std::tie(unknown.has_tools, unknown.tool_calls), std::tuple(true, ""));
  EXPECT_FALSE(core::choose_parsers("You have no tools.", "", "Model").has_tools);
}

}  // namespace
}  // namespace sparkd::test
