#pragma once

#include "text/chat/reply/argument_reader.h"
#include "text/chat/reply/reply_part.h"

namespace puna {

// All that decides how one reply is read.
struct ReplyLayout {
  enum class Start { header, reasoning, text };

  Start start = Start::text;
  ReasoningSyntax reasoning = {};
  bool may_open_reasoning = false;
  bool separates_reasoning = true;  // if not, it is text, and so are its markers
  bool trims_text = true;           // of the white space after reasoning

  CallSyntax calls = {};
  std::map<std::string, ArgumentTypes> tools = {};
  bool may_call_after_text = true;
};

// Sorts a reply's bytes into text, reasoning and calls. It holds back only what may still turn out
// to be a marker, so the parts are the same however the bytes are cut.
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
  Step pass_marker(std::string_view marker, State next);

  // Begins the call, if there is one.
  Match take_call(const Markers& opens, std::string_view text);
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
