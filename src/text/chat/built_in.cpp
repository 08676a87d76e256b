#include "text/chat/built_in.h"

#include <algorithm>
#include <utility>

// The names are llama.cpp's, and each format gives the prompt that llama.cpp gives.

namespace puna {
namespace {

// A chat format as Jinja fragments, in which `m` is the message.
struct Format {
  std::string_view name;
  std::string_view opening;
  std::string_view turn;  // for any role that has no fragment of its own
  std::string_view system;
  std::string_view user;
  // For formats that put the system prompt inside the first user turn.
  std::string_view user_after_system;
  std::string_view assistant;
  std::string_view reply;  // the generation prompt
};

#define ROLE "{{ m.role }}"
#define TEXT "{{ m.content }}"
#define TRIMMED "{{ m.content | trim }}"
#define SYS(text) "[INST] <<SYS>>\n" text "\n<</SYS>>\n\n"
#define DEEPSEEK_END "<｜end▁of▁sentence｜>"
#define COMMAND_R(role) "<|START_OF_TURN_TOKEN|><|" role "_TOKEN|>"

constexpr std::string_view kGraniteTurn =
    "<|start_of_role|>" ROLE "<|end_of_role|>" TEXT "<|end_of_text|>\n";
constexpr std::string_view kGraniteReply = "<|start_of_role|>assistant<|end_of_role|>";

constexpr Format kFormats[] = {
    {.name = "chatglm3",
     .opening = "[gMASK]sop",
     .turn = "<|" ROLE "|>\n " TEXT,
     .reply = "<|assistant|>"},
    {.name = "chatglm4",
     .opening = "[gMASK]<sop>",
     .turn = "<|" ROLE "|>\n" TEXT,
     .reply = "<|assistant|>\n"},
    {.name = "chatml",
     .turn = "<|im_start|>" ROLE "\n" TEXT "<|im_end|>\n",
     .reply = "<|im_start|>assistant\n"},
    {.name = "command-r",
     .system = COMMAND_R("SYSTEM") TRIMMED "<|END_OF_TURN_TOKEN|>",
     .user = COMMAND_R("USER") TRIMMED "<|END_OF_TURN_TOKEN|>",
     .assistant = COMMAND_R("CHATBOT") TRIMMED "<|END_OF_TURN_TOKEN|>",
     .reply = COMMAND_R("CHATBOT")},
    {.name = "deepseek",
     .system = TEXT,
     .user = "### Instruction:\n" TEXT "\n",
     .assistant = "### Response:\n" TEXT "\n<|EOT|>\n",
     .reply = "### Response:\n"},
    {.name = "deepseek2",
     .system = TEXT "\n\n",
     .user = "User: " TEXT "\n\n",
     .assistant = "Assistant: " TEXT DEEPSEEK_END,
     .reply = "Assistant:"},
    {.name = "deepseek3",
     .system = TEXT "\n\n",
     .user = "<｜User｜>" TEXT,
     .assistant = "<｜Assistant｜>" TEXT DEEPSEEK_END,
     .reply = "<｜Assistant｜>"},
    {.name = "falcon3", .turn = "<|" ROLE "|>\n" TEXT "\n", .reply = "<|assistant|>\n"},
    {.name = "gemma",
     .system = "<start_of_turn>user\n" TRIMMED "\n\n",
     .user = "<start_of_turn>user\n" TRIMMED "<end_of_turn>\n",
     .user_after_system = TRIMMED "<end_of_turn>\n",
     .assistant = "<start_of_turn>model\n" TRIMMED "<end_of_turn>\n",
     .reply = "<start_of_turn>model\n"},
    {.name = "glmedge", .turn = "<|" ROLE "|>\n" TEXT, .reply = "<|assistant|>"},
    {.name = "gpt-oss",
     .turn = "<|start|>" ROLE "<|message|>" TEXT "<|end|>",
     .assistant = "<|start|>assistant<|message|>" TEXT "<|return|>",
     .reply = "<|start|>assistant"},
    {.name = "granite", .turn = kGraniteTurn, .reply = kGraniteReply},
    {.name = "granite-4.0", .turn = kGraniteTurn, .reply = kGraniteReply},
    {.name = "granite-4.1", .turn = kGraniteTurn, .reply = kGraniteReply},
    {.name = "kimi-k2",
     .turn = "<|im_{{ 'system' if m.role == 'tool' else m.role }}|>" ROLE "<|im_middle|>" TEXT
             "<|im_end|>",
     .reply = "<|im_assistant|>assistant<|im_middle|>"},
    {.name = "llama2",
     .system = "[INST] " TEXT "\n",
     .user = "[INST] " TEXT " [/INST]",
     .user_after_system = TEXT " [/INST]",
     .assistant = TEXT "</s>"},
    {.name = "llama2-sys",
     .system = SYS(TEXT),
     .user = "[INST] " TEXT " [/INST]",
     .user_after_system = TEXT " [/INST]",
     .assistant = TEXT "</s>"},
    {.name = "llama2-sys-bos",
     .system = SYS(TEXT),
     .user = "{{ '' if loop.first else '<s>' }}[INST] " TEXT " [/INST]",
     .user_after_system = TEXT " [/INST]",
     .assistant = TEXT "</s>"},
    {.name = "llama2-sys-strip",
     .system = SYS(TRIMMED),
     .user = "[INST] " TRIMMED " [/INST]",
     .user_after_system = TRIMMED " [/INST]",
     .assistant = TRIMMED "</s>"},
    {.name = "llama3",
     .turn = "<|start_header_id|>" ROLE "<|end_header_id|>\n\n" TRIMMED "<|eot_id|>",
     .reply = "<|start_header_id|>assistant<|end_header_id|>\n\n"},
    {.name = "megrez",
     .turn = "<|role_start|>" ROLE "<|role_end|>" TEXT "<|turn_end|>",
     .reply = "<|role_start|>assistant<|role_end|>"},
    {.name = "minicpm", .turn = TRIMMED, .user = "<用户>" TRIMMED "<AI>"},
    {.name = "mistral-v1",
     .system = " [INST] " TEXT "\n\n",
     .user = " [INST] " TEXT " [/INST]",
     .user_after_system = TEXT " [/INST]",
     .assistant = " " TEXT "</s>"},
    {.name = "mistral-v3",
     .system = "[INST] " TEXT "\n\n",
     .user = "[INST] " TEXT "[/INST]",
     .user_after_system = TEXT "[/INST]",
     .assistant = " " TRIMMED "</s>"},
    {.name = "mistral-v3-tekken",
     .system = "[INST]" TEXT "\n\n",
     .user = "[INST]" TEXT "[/INST]",
     .user_after_system = TEXT "[/INST]",
     .assistant = TEXT "</s>"},
    {.name = "mistral-v7",
     .system = "[SYSTEM_PROMPT] " TEXT "[/SYSTEM_PROMPT]",
     .user = "[INST] " TEXT "[/INST]",
     .assistant = " " TEXT "</s>"},
    {.name = "mistral-v7-tekken",
     .system = "[SYSTEM_PROMPT]" TEXT "[/SYSTEM_PROMPT]",
     .user = "[INST]" TEXT "[/INST]",
     .assistant = TEXT "</s>"},
    {.name = "monarch",
     .turn = "{{ '' if loop.first else '<s>' }}" ROLE "\n" TEXT "</s>\n",
     .reply = "<s>assistant\n"},
    {.name = "openchat",
     .turn = "GPT4 Correct {{ m.role | capitalize }}: " TEXT "<|end_of_turn|>",
     .system = TEXT "<|end_of_turn|>",
     .reply = "GPT4 Correct Assistant:"},
    {.name = "phi3", .turn = "<|" ROLE "|>\n" TEXT "<|end|>\n", .reply = "<|assistant|>\n"},
    {.name = "phi4",
     .turn = "<|im_start|>" ROLE "<|im_sep|>" TEXT "<|im_end|>",
     .reply = "<|im_start|>assistant<|im_sep|>"},
    {.name = "rwkv-world",
     .turn = "{{ m.role | capitalize }}: " TRIMMED "\n\n",
     .reply = "Assistant:"},
    {.name = "smolvlm",
     .opening = "<|im_start|>",
     .system = TEXT "\n\n",
     .user = "User: " TEXT "<end_of_utterance>\n",
     .assistant = "Assistant: " TEXT "<end_of_utterance>\n",
     .reply = "Assistant:"},
    {.name = "vicuna",
     .system = TEXT "\n\n",
     .user = "USER: " TEXT "\n",
     .assistant = "ASSISTANT: " TEXT "</s>\n",
     .reply = "ASSISTANT:"},
    {.name = "vicuna-orca",
     .system = "SYSTEM: " TEXT "\n",
     .user = "USER: " TEXT "\n",
     .assistant = "ASSISTANT: " TEXT "</s>\n",
     .reply = "ASSISTANT:"},
    {.name = "zephyr", .turn = "<|" ROLE "|>\n" TEXT "<|endoftext|>\n", .reply = "<|assistant|>\n"},
};

std::string source_of(const Format& format) {
  std::string source = "{{ bos_token }}";
  source.append(format.opening).append("{% for m in messages %}");
  const char* keyword = "{% if ";
  for (const auto& [condition, part] :
       {std::pair{"m.role in ('system', 'developer')", format.system},
        {"m.role == 'user' and not loop.first and loop.previtem.role in ('system', 'developer')",
         format.user_after_system},
        {"m.role == 'user'", format.user},
        {"m.role == 'assistant'", format.assistant},
        {"true", format.turn}}) {
    if (part.empty()) continue;
    source.append(keyword).append(condition).append(" %}").append(part);
    keyword = "{% elif ";
  }
  source.append("{% endif %}{% endfor %}{% if add_generation_prompt %}");
  return source.append(format.reply).append("{% endif %}");
}

// What follows the text in an assistant's turn: a tag, or else a blank line.
std::string end_of_turn(const Format& format) {
  const std::string_view turn = format.assistant.empty() ? format.turn : format.assistant;
  std::string end(turn.substr(turn.rfind('}') + 1));
  if (end != "\n\n") std::erase(end, '\n');
  return end;
}

}  // namespace

std::optional<BuiltInTemplate> find_built_in_template(std::string_view name) {
  const Format* format = std::ranges::find(kFormats, name, &Format::name);
  if (format == std::end(kFormats)) return std::nullopt;
  return BuiltInTemplate{source_of(*format), end_of_turn(*format)};
}

std::vector<std::string> built_in_template_names() {
  std::vector<std::string> names;
  for (const Format& format : kFormats) names.emplace_back(format.name);
  return names;
}

}  // namespace puna
