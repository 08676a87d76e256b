from model_cases import Case, decoder

LLAMA3 = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 128}
WINDOW = {"use_sliding_window": True, "sliding_window": 7}
EXPERTS = {"num_experts": 7, "num_experts_per_tok": 3, "moe_intermediate_size": 19}

# llama.cpp ignores these models' windows, so those cases have no GGUF.
CASES = {
    "llama2": Case(decoder("llama", 64, 96, 4, 4)),
    "llama3": Case(decoder("llama", 108, 75, 6, 2, rope_scaling=LLAMA3, tie_word_embeddings=True)),
    "llama3-rope-parameters": Case(
        decoder("llama", 40, 33, 2, 1, rope_parameters=LLAMA3 | {"rope_theta": 500.0}), gguf=False
    ),
    "llama-biases": Case(
        decoder("llama", 33, 17, 3, 1, head_dim=2, attention_bias=True, mlp_bias=True)
    ),
    "llama-linear-rope": Case(
        decoder("llama", 48, 50, 2, 2, rope_scaling={"type": "linear", "factor": 4.0})
    ),
    "mistral": Case(decoder("mistral", 70, 130, 4, 2, head_dim=26, sliding_window=None)),
    "mistral-window": Case(decoder("mistral", 56, 90, 4, 1, sliding_window=9), gguf=False),
    "mixtral": Case(decoder("mixtral", 44, 35, 2, 1, num_local_experts=5, num_experts_per_tok=2)),
    "qwen2": Case(decoder("qwen2", 70, 131, 7, 1, sliding_window=4, tie_word_embeddings=True)),
    "qwen2-window": Case(decoder("qwen2", 48, 64, 4, 2, **WINDOW, max_window_layers=1), gguf=False),
    "qwen2-yarn": Case(decoder("qwen2", 48, 40, 2, 1, rope_scaling=YARN)),
    "qwen3": Case(decoder("qwen3", 51, 77, 4, 2, head_dim=38)),
    "qwen3-layer-types": Case(
        decoder(
            "qwen3",
            32,
            40,
            2,
            1,
            attention_bias=True,
            **WINDOW,
            layer_types=["sliding_attention", "full_attention"],
        ),
        gguf=False,
    ),
    "qwen3moe": Case(
        decoder("qwen3_moe", 44, 30, 4, 2, head_dim=10, **EXPERTS, norm_topk_prob=True)
    ),
    "qwen3moe-dense-layer": Case(
        decoder("qwen3_moe", 44, 30, 2, 2, **EXPERTS, **WINDOW, mlp_only_layers=[0]), gguf=False
    ),
}
