#pragma once

#include <nlohmann/json_fwd.hpp>

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "text/jinja/value.h"

namespace puna {

// A template rejects a well-formed conversation, or would leave out a part of it.
class Misfit : public Error {
 public:
  using Error::Error;
};

// Clients send an assistant's reasoning under any of these keys.
inline constexpr std::array kReasoningKeys = {"reasoning_content", "thinking", "reasoning"};

// Whether a message's `key` has a meaning for every template.
bool is_message_key(std::string_view key);

// These five take any JSON, and return false or nothing where it has another shape.
bool has_role(const nlohmann::ordered_json& message, const char* role);
std::string string_at(const nlohmann::ordered_json& object, const char* key);
std::string reasoning_text(const nlohmann::ordered_json& message);
const nlohmann::ordered_json& tool_calls(const nlohmann::ordered_json& message);
std::string call_name(const nlohmann::ordered_json& call);

// Parses a tool call's arguments. Returns JSON null if `text` is not JSON.
nlohmann::ordered_json parse_arguments(const std::string& text);
nlohmann::ordered_json text_part(std::string text);
// A message's content, with its parts joined. `where` is what an error calls the message.
std::string message_text(const nlohmann::ordered_json& message, const std::string& where);

// A chat request, checked and normalised, as values for a template. Needs a jinja::Sandbox.
class Conversation {
 public:
  // The JSON types given to the few fields on which templates disagree. The defaults are those of
  // transformers.
  struct Shape {
    // With `object`, a template that prints the arguments as a Python dict fails.
    enum class Arguments { object, string, printable_object } arguments = Arguments::object;
    bool null_for_no_content = false;  // beside tool calls
    bool content_as_parts = false;
    bool list_for_no_tools = false;
  };

  // A message, tool or call that the prompt must show. Its index is the jinja::Origin of its bytes.
  struct Part {
    std::string name;
    bool is_content = false;
  };

  explicit Conversation(const nlohmann::ordered_json& request);

  bool has_tools() const { return tools_.truthy(); }
  // Why no template can take one of the tool calls as it is; empty if there is no such call.
  const std::string& flaw() const { return flaw_; }
  // The shapes worth trying for this conversation, best first.
  std::vector<Shape> shapes() const;
  // Sets `messages`, `tools` and the rest in the dict `variables`. Each content whose origin is in
  // `replaced` (sorted) becomes a plain word.
  void define(const jinja::Value& variables, Shape shape,
              const std::vector<jinja::Origin>& replaced = {}) const;

  const Part& part(jinja::Origin origin) const { return parts_[origin]; }
  // The origins of the parts that left no byte in `prompt`, sorted.
  std::vector<jinja::Origin> missing_from(const jinja::Text& prompt) const;

 private:
  struct Call {
    jinja::Value fields;
    jinja::Value function;
    jinja::Text arguments_text;
    std::optional<jinja::Value> arguments_object;  // if the text is a JSON object
  };
  struct Turn {
    jinja::Value fields;
    jinja::Text content;
    jinja::Origin origin;
    std::vector<Call> calls;
  };

  jinja::Origin add_part(std::string name, bool is_content = false);
  Turn read_turn(const nlohmann::ordered_json& message, const std::string& where);
  Call read_call(const nlohmann::ordered_json& call, const std::string& where);
  static jinja::Value shaped(const Turn& turn, Shape shape, const jinja::Text& content);

  std::string flaw_;
  std::vector<Part> parts_;
  std::vector<Turn> turns_;
  jinja::Value tools_ = jinja::Value::none();
  jinja::Value options_ = jinja::Value::dict();
  bool add_generation_prompt_ = true;
};

}  // namespace puna
