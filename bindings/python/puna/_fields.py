"""The fields of requests, as keyword arguments. The library checks them, and names a wrong one."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict


class SamplerFields(TypedDict, total=False):
    temperature: float
    dynatemp_range: float
    dynatemp_exponent: float
    top_k: int
    top_p: float
    min_p: float
    typical_p: float
    top_n_sigma: float
    min_keep: int
    repeat_penalty: float
    repeat_last_n: int
    presence_penalty: float
    frequency_penalty: float
    dry_multiplier: float
    dry_base: float
    dry_allowed_length: int
    dry_penalty_last_n: int
    dry_sequence_breakers: Sequence[str]
    xtc_probability: float
    xtc_threshold: float
    mirostat: int
    mirostat_tau: float
    mirostat_eta: float
    samplers: Sequence[str]


class _ReplyFields(SamplerFields, total=False):
    max_tokens: int | None
    seed: int | None
    stop: str | Sequence[str]
    ignore_eos: bool
    logit_bias: Mapping[int, float]  # False bans a token
    grammar: str
    grammar_lazy: bool
    grammar_triggers: Sequence[Any]
    regex: str
    choice: Sequence[str]
    response_format: Mapping[str, Any]
    lora: Sequence[Mapping[str, float]]
    cache_prompt: bool
    cache_salt: str


class GenerateFields(_ReplyFields, total=False):
    suffix: str
    echo: bool
    logprobs: int


class TemplateFields(TypedDict, total=False):
    add_generation_prompt: bool
    continue_final_message: bool
    chat_template_kwargs: Mapping[str, Any]
    reasoning_effort: str


class ChatFields(_ReplyFields, TemplateFields, total=False):
    tool_choice: str | Mapping[str, Any]
    parallel_tool_calls: bool
    reasoning_budget: int
    reasoning_format: Literal["auto", "deepseek", "none"]
    logprobs: bool
    top_logprobs: int
