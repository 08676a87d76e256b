#pragma once

#include <span>

#include "text/chat/reply/delimiter.h"

// How models write reasoning and tool calls. One description gives both the grammar and the parser.
// The tags around a model's reasoning. Here and below, an empty list of delimiters never matches.
namespace puna {

struct ReasoningSyntax {
  Delimiters opens = {};
  Delimiters closes = {};
  // For Harmony (gpt-oss), whose reply is a series of messages that each have a header.
  Delimiters between = {};
  Delimiters text_opens = {};
  Delimiters aside_opens = {};  // opens text that precedes a call; `closes` ends it

  void bind_controls(const Tokenizer& tokenizer);
  std::vector<Token> controls() const;
};

// How a model writes a tool call: opens, name, name_closes, arguments, closes.
struct CallSyntax {
  enum class Arguments {
    json,
    tagged,  // keys and values between delimiters; strings are raw, other values JSON
    gemma,   // like JSON, but with bare keys, and raw strings between two `value_closes`
  };

  std::string_view name = {};
  // Ends free text and starts the calls. Without a trigger, a call can only begin the reply.
  Delimiters trigger = {};
  Delimiters opens = {};       // before the first call's name
  Delimiters next_opens = {};  // before each later call's name
  Delimiters name_closes = {""};
  Delimiters closes = {""};
  Delimiters last_closes = {""};  // after the last call

  Arguments arguments = Arguments::json;
  Delimiters key_opens = {};
  Delimiters key_closes = {};
  Delimiters other_key_closes = {};  // closes a key whose value is marked as no string
  Delimiters value_closes = {};
  bool pads_values = false;  // a line feed follows each value, and is not part of it

  void bind_controls(const Tokenizer& tokenizer);
  std::vector<Token> controls() const;
};

std::span<const ReasoningSyntax> reasoning_syntaxes();
std::span<const CallSyntax> call_syntaxes();
// For a template that has no way to write calls, or one that Puna does not know.
const CallSyntax& generic_call_syntax();

}  // namespace puna
