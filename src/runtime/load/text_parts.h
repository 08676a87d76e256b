#pragma once

#include <optional>
#include <string>
#include <vector>

#include "text/chat/template.h"
#include "text/sampling/settings.h"
#include "text/tokenizer/tokenizer.h"
#include "weights/checkpoint/checkpoint.h"

// Reads the tokenizer, the chat template and the sampling defaults from a GGUF or a folder.
namespace puna {

Tokenizer load_tokenizer(const Checkpoint& checkpoint, std::string_view family = {});

// `file`, unless it is empty, takes the place of the model's own template.
std::optional<ChatTemplate> load_chat_template(const Checkpoint& checkpoint, const Path& file = {});

// A named template, such as chatml. It begins with BOS if the tokenizer adds that to raw text.
ChatTemplate built_in_chat_template(std::string_view name, const Tokenizer& tokenizer);

// One line for the user if encoding `text` would leave out some of its bytes.
std::optional<std::string> left_out_notice(const Tokenizer& tokenizer, std::string_view text);

struct GenerationDefaults {
  SamplerSettings sampler;
  std::vector<std::string> stops;
  std::optional<int> max_tokens;
  std::vector<std::string> unsupported;  // keys of settings that Puna lacks
};
GenerationDefaults load_generation_defaults(const Checkpoint& checkpoint);

}  // namespace puna
