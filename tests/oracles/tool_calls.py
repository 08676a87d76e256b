"""Records in tests/data/tool_calls.json how real chat templates write tool calls.

The argument is a folder of those templates, such as models/templates in llama.cpp.
"""

import json
import sys
from pathlib import Path
from typing import Any

from jinja2.sandbox import ImmutableSandboxedEnvironment

OUTPUT = Path(__file__).resolve().parents[1] / "data" / "tool_calls.json"
# A template, the name of its syntax, and what stands before and after the calls of a turn.
TEMPLATES = [
    ("NousResearch-Hermes-3-Llama-3.1-8B-tool_use", "Hermes", "assistant\n", "<|im_end|>"),
    ("Qwen-Qwen2.5-7B-Instruct", "Hermes", "assistant\n", "<|im_end|>"),
    ("Qwen3-Coder", "Qwen XML", "assistant\n", "<|im_end|>"),
    ("Qwen3.5-4B", "Qwen XML", "</think>\n\n", "<|im_end|>"),
    ("meta-llama-Llama-3.1-8B-Instruct", "Llama 3", "<|end_header_id|>\n\n", "<|eot_id|>"),
    ("mistralai-Mistral-Nemo-Instruct-2407", "Mistral Nemo", "[/INST]", "</s>"),
    ("Mistral-Small-3.2-24B-Instruct-2506", "Mistral", "[/INST]", "</s>"),
    ("mistralai-Ministral-3-14B-Reasoning-2512", "Mistral", "[/INST]", "</s>"),
    ("google-gemma-4-31B-it", "Gemma", "<|turn>model\n", "<|tool_response>"),
    ("deepseek-ai-DeepSeek-R1-Distill-Qwen-32B", "DeepSeek R1", "<｜Assistant｜>", "<｜end▁of"),
    ("deepseek-ai-DeepSeek-V3.1", "DeepSeek V3.1", "</think>", "<｜end▁of"),
    ("deepseek-ai-DeepSeek-V3.2", "DeepSeek DSML", "</think>", "<｜end▁of"),
    ("deepseek-ai-DeepSeek-V4", "DeepSeek DSML", "</think>", "<｜end▁of"),
    ("GLM-4.6", "GLM", "</think>", "<|observation|>"),
    ("GLM-4.7-Flash", "GLM", "</think>", "<|observation|>"),
    ("openai-gpt-oss-120b", "Harmony", "<|start|>assistant", "<|call|>"),
]
ONE_CALL_ONLY = {"Llama 3", "Harmony"}
PROPERTIES = {
    "count": {"type": "integer"},
    "digits": {"type": "string"},
    "limit": {"anyOf": [{"type": "string"}, {"type": "integer", "minimum": 5}]},
    "nested": {"type": "object"},
    "text": {"type": "string"},
}
TOOLS = [
    {"name": "get", "parameters": {"type": "object", "properties": {}}},
    {"name": "get_all", "parameters": {"type": "object", "properties": PROPERTIES}},
]
TEXT = '\n  "naïve" \\n {a} </b>, 東京\t\n'
NESTED = {"a": [1.5, True, {"b": "}"}, []], "c": {}}
CALLS = [
    ("get_all", {"count": -3, "digits": "007", "limit": "3", "nested": NESTED, "text": TEXT}),
    ("get", {}),
    ("get_all", {"digits": "12", "limit": 7, "text": ""}),
]


def to_json(value: Any, ensure_ascii: bool = False, indent: int | None = None) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent)


def render(source: str, calls: list[Any], before: str, after: str) -> str:
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.filters |= {"tojson": to_json, "from_json": json.loads}
    made = [
        {"id": f"call0000{i}", "type": "function", "function": {"name": name, "arguments": given}}
        for i, (name, given) in enumerate(calls)
    ]
    messages = [
        {"role": "user", "content": "Question?"},
        {"role": "assistant", "content": "", "tool_calls": made},
        {"role": "tool", "tool_call_id": "call00000", "name": calls[0][0], "content": "Result."},
    ]
    prompt = environment.from_string(source).render(
        messages=messages, bos_token="<s>", eos_token="</s>", strftime_now=lambda _: "", tools=[]
    )
    return prompt.split("Question?", 1)[1].split(before, 1)[1].split(after, 1)[0]


def main() -> None:
    cases = []
    for name, syntax, before, after in TEMPLATES:
        source = (Path(sys.argv[1]) / f"{name}.jinja").read_text()
        turns = [[call] for call in CALLS] if syntax in ONE_CALL_ONLY else [CALLS]
        replies = [
            {"calls": calls, "text": render(source, calls, before, after)} for calls in turns
        ]
        outline = render(source, [("NAME", {"key": "VALUE"})], before, after)
        cases.append({"template": name, "syntax": syntax, "outline": outline, "replies": replies})
    tools = [{"type": "function", "function": tool} for tool in TOOLS]
    lines = ",\n".join(map(to_json, cases))
    OUTPUT.write_text(f'{{"tools": {to_json(tools)},\n"cases": [\n{lines}\n]}}\n')


if __name__ == "__main__":
    main()
