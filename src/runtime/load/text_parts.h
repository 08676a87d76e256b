#pragma once

#include <optional>
#include <string>
#include <vector>

#include "text/chat/template.h"
#include "text/sampling/settings.h"
#include "text/tokenizer/tokenizer.h"
#include "weights/checkpoint/checkpoint.h"

// The parts of a checkpoint that deal with text, wherever its kind keeps them.
namespace puna {

Tokenizer load_tokenizer(const Checkpoint& checkpoint, std::string_view family = {});

// `file`, unless it is empty, takes the place of the model's own template.
std::optional<ChatTemplate> load_chat_template(const Checkpoint& checkpoint, const Path& file = {});

// It begins with BOS if raw text does.
ChatTemplate built_in_chat_template(std::string_view name, const Tokenizer& tokenizer);

// One line for the user if encoding `text` would leave out some of its bytes.
std::optional<std::string> left_out_notice(const Tokenizer& tokenizer, std::string_view text);

struct GenerationDefaults {
  SamplerSettings sampler;
  std::vector<std::string> stops;
  std::optional<int> max_tokens;
  std::vector<std::string> unsupported;  // what the model also asks for, by key
};
GenerationDefaults load_generation_defaults(const Checkpoint& checkpoint);

}  // namespace puna
