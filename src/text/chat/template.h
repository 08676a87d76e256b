#pragma once

#include <nlohmann/json_fwd.hpp>

#include <map>
#include <optional>
#include <span>
#include <string>

#include "base/files.h"
#include "base/marked_text.h"
#include "weights/checkpoint/metadata.h"

namespace puna {

struct Message {
  std::string role;
  std::string content;
};

// A model's chat template and its special tokens. Loading does not parse the template, so that a
// broken one disables chat only: its errors come from `render`.
class ChatTemplate {
 public:
  // Both return nullopt when the model has no template.
  static std::optional<ChatTemplate> from_folder(const Path& folder);
  static std::optional<ChatTemplate> from_gguf(const Metadata& metadata);

  // The user's own template, with the special tokens of the model at hand.
  static ChatTemplate from_file(const Path& file, const Path& model_folder);
  static ChatTemplate from_file(const Path& file, const Metadata& metadata);

  // With no special tokens.
  static ChatTemplate from_source(std::string source);

  // A built-in format, by name. `bos` is the text of the model's BOS token, or empty for none.
  static ChatTemplate built_in(std::string_view name, const std::string& bos);

  // The text that closes a reply. Only a built-in template knows it.
  const std::string& end_of_turn() const { return end_of_turn_; }

  // The template for requests without tools; empty if the model has none for those.
  const std::string& source() const { return source_; }
  const std::optional<std::string>& tool_source() const { return tool_source_; }

  // Why the template cannot be used, if loading has shown that.
  const std::string& problem() const { return problem_; }

  // Renders the conversation, followed by the generation prompt.
  MarkedText render(std::span<const Message> messages) const;

  // `request` has OpenAI's shape: messages, tools, add_generation_prompt (true if absent) and
  // chat_template_kwargs. Its other fields are the caller's business. Throws Misfit if another form
  // of the conversation might do.
  MarkedText render(const nlohmann::ordered_json& request) const;

 private:
  explicit ChatTemplate(std::string origin) : origin_(std::move(origin)) {}

  std::string source_;
  std::optional<std::string> tool_source_;
  std::string end_of_turn_;
  std::string origin_;  // what an error calls the template
  std::string problem_;
  std::map<std::string, std::string> special_tokens_;
};

}  // namespace puna
