#include "core/derive/shape.h"
#include "core/derive/active_weights.h"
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

core::WeightFile file_of(const std::string& name, const std::string& start, uint64_t data_bytes) {
  return {name, start.size() + data_bytes, [start](uint64_t most) { return start.substr(0, most); }};
}

v1::WeightFacts weights_of(const std::vector<std::pair<std::string, uint64_t>>& tensors, const std::string& config) {
  std::string table = R"({"__metadata__": {"format": "pt"})";
  uint64_t end = 0;
  for (const auto& [name, bytes] : tensors) {
    table += fmt::format(R"(, "{}": {{"dtype": "{}", "data_offsets": [{}, {}]}})", name,
                         name.starts_with("h.") ? "F32" : "BF16", end, end + bytes);
    end += bytes;
  }
  table += "}";
  return core::describe_weight_files({file_of("m.safetensors", little_endian(table.size(), 8) + table, end)}, config,
                                     "");
}

TEST(ActiveWeights, AreThoseThatEveryTokenReads) {
  std::vector<std::pair<std::string, uint64_t>> tensors{{"model.embed_tokens.weight", 1000},
                                                        {"model.layers.0.self_attn.q_proj.weight", 200},
                                                        {"model.layers.0.mlp.shared_experts.up_proj.weight", 30},
                                                        {"model.layers.0.mlp.experts.7.up_proj.weight_scale", 64},
                                                        {"model.visual.blocks.0.weight", 50000}};
  const std::string config = R"({"num_hidden_layers": 1, "num_experts": 32, "num_experts_per_tok": 2})";
  EXPECT_EQ(weights_of(tensors, config).active_bytes(), 1234) << "the table of embeddings is the output head too";
  EXPECT_FALSE(weights_of(tensors, config).has_mtp());
  tensors.insert(tensors.end(), {{"lm_head.weight", 5000}, {"model.layers.1.eh_proj.weight", 70000}});
  EXPECT_EQ(weights_of(tensors, config).active_bytes(), 5234);
  EXPECT_TRUE(weights_of(tensors, config).has_mtp());
  EXPECT_EQ(weights_of(tensors, R"({"num_experts": 32})").active_bytes(), 0) << "the experts' share is not known";
  EXPECT_EQ(weights_of({{"h.0.weight", 800}}, "{}").active_bytes(), 400);
}

TEST(ActiveWeights, OfAGgufFileComeFromItsOffsets) {
  const auto number = [](const std::string& key, uint64_t value) {
    return gguf_text("x." + key) + little_endian(4, 4) + little_endian(value, 4);
  };
  const auto tensor = [](const std::string& name, uint64_t offset) {
    return gguf_text(name) + little_endian(1, 4) + little_endian(9, 8) + little_endian(0, 4) + little_endian(offset, 8);
  };
  const std::string start = "GGUF" + little_endian(3, 4) + little_endian(3, 8) + little_endian(3, 8) +
                            gguf_text("general.architecture") + little_endian(8, 4) + gguf_text("x") +
                            number("expert_count", 8) + number("expert_used_count", 2) + tensor("output.weight", 1400) +
                            tensor("token_embd.weight", 0) + tensor("blk.0.ffn_up_exps.weight", 1000);
  EXPECT_EQ(core::describe_weight_files({file_of("m.gguf", start, 1430)}, "", "").active_bytes(), 130);
  for_all([&] {
    std::string bytes = *rc::gen::element(start, little_endian(31, 8) + R"({"a": {"data_offsets": [0, 99]}})");
    for (int count = 0; count < 3; ++count)
      bytes[*rc::gen::inRange<size_t>(0, bytes.size())] = *rc::gen::arbitrary<char>();
    const v1::WeightFacts facts =
        core::describe_weight_files({file_of(*rc::gen::element("m.gguf", "m.safetensors"), bytes, 1430)}, "{}", "");
    RC_ASSERT(facts.active_bytes() <= facts.bytes());
  });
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
