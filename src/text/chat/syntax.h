#pragma once

#include <span>

#include "text/chat/reply/marker.h"

// How models write reasoning and tool calls. One description gives both the grammar and the parser.
// An empty list of markers never matches.
namespace puna {

struct ReasoningSyntax {
  Markers opens = {};
  Markers closes = {};
  // Harmony's replies are a series of messages, and each has a header.
  Markers between = {};
  Markers text_opens = {};
  Markers aside_opens = {};  // of text that comes before a call; `closes` ends it

  void spell(const Tokenizer& tokenizer);
  std::vector<Token> controls() const;
};

struct CallSyntax {
  enum class Arguments {
    json,
    tagged,  // each has a key and a value between markers; a string is as it is, and others are
             // JSON
    gemma,   // like JSON, but with bare keys, and strings as they are between two `value_closes`
  };

  std::string_view name = {};
  // Where text gives way to calls. Without one, a call can only begin the reply.
  Markers trigger = {};
  Markers opens = {};       // before the first call's name
  Markers next_opens = {};  // before any other's
  Markers name_closes = {""};
  Markers closes = {""};
  Markers last_closes = {""};  // after the last call

  Arguments arguments = Arguments::json;
  Markers key_opens = {};
  Markers key_closes = {};
  Markers other_key_closes = {};  // where the syntax itself says that the value is not a string
  Markers value_closes = {};
  bool pads_values = false;  // with a line feed, which is not part of the value

  void spell(const Tokenizer& tokenizer);
  std::vector<Token> controls() const;
};

std::span<const ReasoningSyntax> reasoning_syntaxes();
std::span<const CallSyntax> call_syntaxes();
// For a template that has no way to write calls, or one that Puna does not know.
const CallSyntax& generic_call_syntax();

}  // namespace puna
