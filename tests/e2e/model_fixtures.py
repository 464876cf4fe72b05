"""The metadata of many kinds of model. Sizes follow well-known models; a template has only its format's markers."""

import json
import struct

from mock_hub import Sparse

GB = 10**9
TOOLS = "{% if tools %}{{ tools | tojson }}{% endif %}"
THINKS = "{% if add_generation_prompt and enable_thinking %}<think></think>{% endif %}"
JSON_CALLS = TOOLS + '<tool_call>{"name": ...}</tool_call>'
XML_CALLS = TOOLS + "<tool_call><function=name><parameter=key>"
BLOCK_FP8 = {"quant_method": "fp8", "weight_block_size": [128, 128]}
AWQ = {"quant_method": "awq", "bits": 4, "group_size": 128}
NVFP4 = {"quant_method": "modelopt", "quant_algo": "NVFP4"}


def config(architecture, layers, heads, kv_heads, head_size, context, **more):
    sizes = {"num_hidden_layers": layers, "num_attention_heads": heads, "num_key_value_heads": kv_heads}
    return {"architectures": [architecture], **sizes, "head_dim": head_size, "max_position_embeddings": context, **more}


def nested(settings, **outer):
    """Returns the configuration of a model with vision."""
    names = {"architectures": settings.pop("architectures")}
    return {**names, "text_config": settings, "vision_config": {"num_heads": 16}, **outer}


def delta_net(layers, heads, kv_heads, value_heads, architecture="Qwen3_5MoeForConditionalGeneration", **more):
    recurrent = {"linear_num_value_heads": value_heads, "linear_num_key_heads": 16, "full_attention_interval": 4}
    sizes = {"linear_key_head_dim": 128, "linear_value_head_dim": 128}
    return config(architecture, layers, heads, kv_heads, 256, 262144, **recurrent, **sizes, **more)


def latent(architecture, layers, heads, context, **more):
    return config(architecture, layers, heads, heads, 64, context, kv_lora_rank=512, qk_rope_head_dim=64, **more)


def repository(settings, size, template=None, **others):
    files = {"config.json": json.dumps(settings).encode()}
    files |= {f"model-0000{it}-of-00002.safetensors": Sparse(size / 2) for it in (1, 2)}
    if template:
        files["tokenizer_config.json"] = json.dumps({"chat_template": template}).encode()
    return files | {name.replace("_json", ".json"): json.dumps(it).encode() for name, it in others.items()}


def gguf(size, architecture, template="", vocabulary=3, **numbers):
    def text(value):
        return struct.pack("<Q", len(value.encode())) + value.encode()

    entries = [text("general.architecture") + struct.pack("<I", 8) + text(architecture)]
    for key, value in numbers.items():
        entries.append(text(f"{architecture}.{key.replace('__', '.')}") + struct.pack("<II", 4, value))
    entries.append(text("tokenizer.ggml.tokens") + struct.pack("<IIQ", 9, 8, vocabulary) + text("token") * vocabulary)
    entries.append(text("tokenizer.chat_template") + struct.pack("<I", 8) + text(template))
    return Sparse(size, b"GGUF" + struct.pack("<IQQ", 3, 0, len(entries)) + b"".join(entries))


def llama_gguf(size, **more):
    heads = {"attention__head_count": 64, "attention__head_count_kv": 8, "embedding_length": 8192}
    return gguf(size, "llama", JSON_CALLS, block_count=80, context_length=131072, **heads, **more)


DENSE = config("Qwen3ForCausalLM", 36, 32, 8, 128, 40960, intermediate_size=12288)
LLAMA_70B = config("LlamaForCausalLM", 80, 64, 8, 128, 131072, intermediate_size=28672)
LLAMA_TEMPLATE = TOOLS + "<|start_header_id|>ipython"
GEMMA = config("Gemma4ForConditionalGeneration", 60, 32, 16, 256, 262144, sliding_window=1024)
GEMMA |= {"layer_types": (["sliding_attention"] * 5 + ["full_attention"]) * 10}
GEMMA |= {"global_head_dim": 512, "num_global_key_value_heads": 4}
MAMBA = config("NemotronHForCausalLM", 88, 32, 2, 128, 262144, hybrid_override_pattern="MEMEMEMEME*" * 8)
MAMBA |= {"mamba_num_heads": 128, "mamba_head_dim": 64, "ssm_state_size": 128, "n_routed_experts": 512}
MAMBA |= {"time_step_limit": [0.0, float("inf")], "auto_map": {"AutoConfig": "configuration.Config"}}
GPT_OSS = config("GptOssForCausalLM", 36, 64, 8, 64, 131072, sliding_window=128, num_local_experts=128)
GPT_OSS |= {"layer_types": ["sliding_attention", "full_attention"] * 18}

MODELS = {
    "acme/dense-8B": repository(DENSE, 16.4 * GB, JSON_CALLS + THINKS),
    "acme/dense-70B": repository(LLAMA_70B, 141 * GB, LLAMA_TEMPLATE),
    "acme/dense-70B-AWQ": repository(LLAMA_70B | {"quantization_config": AWQ}, 40 * GB, LLAMA_TEMPLATE),
    "acme/moe-235B-Instruct-FP8": repository(
        config("Qwen3MoeForCausalLM", 94, 64, 4, 128, 262144, num_experts=128, moe_intermediate_size=1536)
        | {"quantization_config": BLOCK_FP8},
        236 * GB,
        JSON_CALLS + "{{ content.split('</think>')[-1] }}",
    ),
    "acme/moe-230B-AWQ": repository(
        config("MiniMaxM2ForCausalLM", 62, 48, 8, 128, 196608, num_local_experts=256, quantization_config=AWQ),
        121 * GB,
        TOOLS + "<minimax:tool_call></think>",
    ),
    "acme/sliding-120B": repository(GPT_OSS | {"quantization_config": {"quant_method": "mxfp4"}}, 65 * GB, TOOLS)
    | {"original/model.safetensors": Sparse(65 * GB), "metal/model.bin": Sparse(65 * GB)},
    "acme/latent-30B": repository(
        latent("Glm4MoeLiteForCausalLM", 47, 20, 202752, n_routed_experts=64),
        62 * GB,
        TOOLS + THINKS + "<tool_call>{function-name}<arg_key>",
    ),
    "acme/latent-671B-FP8": repository(
        latent("DeepseekV3ForCausalLM", 61, 128, 163840, n_routed_experts=256, moe_intermediate_size=2048)
        | {"quantization_config": BLOCK_FP8},
        689 * GB,
        TOOLS + THINKS + "<｜tool▁calls▁begin｜>",  # noqa: RUF001
    ),
    "acme/hybrid-122B-FP8": repository(
        nested(delta_net(48, 32, 2, 64, num_experts=256, moe_intermediate_size=1024), quantization_config=BLOCK_FP8),
        127 * GB,
        XML_CALLS + THINKS,
    ),
    "acme/hybrid-coder-80B-FP8": repository(
        delta_net(48, 16, 2, 32, "Qwen3NextForCausalLM", num_experts=512, quantization_config=BLOCK_FP8),
        80 * GB,
        XML_CALLS,
    ),
    "acme/mamba-120B-NVFP4": repository(
        MAMBA,
        80 * GB,
        XML_CALLS + THINKS + "{{ truncate_history_thinking }}",
        hf_quant_config_json={"quantization": {"quant_algo": "NVFP4"}},
    ),
    "acme/vision-31B": repository(nested(dict(GEMMA)), 62.5 * GB, TOOLS + "<|channel>"),
    "acme/mistral-24B": {
        "params.json": json.dumps({"dim": 5120, "n_layers": 40, "n_heads": 32, "n_kv_heads": 8}).encode(),
        "tekken.json": b"{}",
        "consolidated.safetensors": Sparse(48 * GB),
    },
    "acme/encoder": repository(config("BertModel", 12, 12, 12, 64, 512, torch_dtype="float32"), 0.4 * GB),
    "acme/decoder-embedder": repository(DENSE, 15 * GB, JSON_CALLS + THINKS, modules_json=[]),
    "acme/dense-70B-GGUF": {
        "dense-70B-Q4_K_M.gguf": llama_gguf(42 * GB, vocabulary=128000),
        "dense-70B-Q8_0.gguf": llama_gguf(75 * GB),
        "BF16/dense-70B-BF16-00001-of-00002.gguf": llama_gguf(71 * GB),
        "BF16/dense-70B-BF16-00002-of-00002.gguf": Sparse(70 * GB),
    },
    "acme/encoder-GGUF": {"encoder.f16.gguf": gguf(GB, "bert", block_count=12, context_length=512, pooling_type=1)},
}
