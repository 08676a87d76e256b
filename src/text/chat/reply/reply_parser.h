#pragma once

#include "text/chat/reply/argument_reader.h"
#include "text/chat/reply/reply_part.h"

namespace puna {

// Everything that ReplyParser needs to know about one request's replies.
struct ReplyLayout {
  // Where the prompt leaves off. At a `header`, reasoning, text or a call may come next.
  enum class Start { header, reasoning, text };

  Start start = Start::text;
  ReasoningSyntax reasoning = {};
  bool may_open_reasoning = false;
  bool separates_reasoning = true;  // if false, reasoning and its tags count as text
  bool trims_text = true;           // drops the white space that follows reasoning

  CallSyntax calls = {};
  std::map<std::string, ArgumentTypes> tools = {};
  bool may_call_after_text = true;
};

// The streaming parser that splits a reply into text, reasoning and tool calls. It holds back only
// what may still become a delimiter, so the parts are the same however the bytes are chunked.
class ReplyParser {
 public:
  // `layout` must outlive it.
  explicit ReplyParser(const ReplyLayout& layout);

  void push(std::string_view bytes, std::vector<ReplyPart>& parts);
  void finish(std::vector<ReplyPart>& parts);
  bool is_reasoning() const { return state_ == State::reasoning; }

 private:
  enum class State { header, reasoning, text, arguments, call_end, after_call };

  // Each takes one step, and returns how many bytes it has used, or nothing if it needs more.
  using Step = std::optional<size_t>;
  Step read(std::string_view text);
  Step read_header(std::string_view text);
  Step read_body(std::string_view text);
  Step read_after_call(std::string_view text);
  Step pass_delimiter(std::string_view delimiter, State next);

  // If `text` starts a call of a known tool, emits the call and moves on to its arguments.
  Match take_call(const Delimiters& opens, std::string_view text);
  void add(std::string_view text);

  const ReplyLayout& layout_;
  std::vector<ReplyPart>* parts_ = nullptr;
  State state_;
  bool may_open_reasoning_;
  bool skips_spaces_;
  std::optional<ArgumentReader> arguments_;
  std::string held_;
};

}  // namespace puna
