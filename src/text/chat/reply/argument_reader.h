#pragma once

#include <functional>
#include <map>

#include "text/chat/syntax.h"

namespace puna {

// The types that a tool's schema admits for one argument. Some call syntaxes need this to tell the
// string "1" from the number 1.
struct ArgumentType {
  bool admits_strings = true;
  std::function<bool(std::string_view json)> admits_other = {};  // unset if only strings fit
};
using ArgumentTypes = std::map<std::string, ArgumentType, std::less<>>;

// Streams one tool call's arguments out as a JSON object. What it has written is final.
class ArgumentReader {
 public:
  // `syntax` and `types` must outlive the reader.
  ArgumentReader(const CallSyntax& syntax, const ArgumentTypes& types)
      : syntax_(&syntax), types_(&types) {}

  // Whether `text` starts a call's arguments. The match covers only the white space before them.
  static Match match_start(const CallSyntax& syntax, std::string_view text);

  // Appends to `json`, and returns how many bytes of `text` were consumed.
  size_t read(std::string_view text, std::string& json);
  bool is_done() const { return state_ == State::done; }

 private:
  enum class State { between, key, string, other, done };

  // Each takes one step, and returns how many bytes it has used, or nothing if it needs more.
  std::optional<size_t> read_json(char next, std::string& json);
  std::optional<size_t> read_tagged(std::string_view text, std::string& json);
  std::optional<size_t> read_gemma(std::string_view text, std::string& json);
  std::optional<size_t> read_value(std::string_view text, std::string& json);
  void begin_value(std::optional<bool> is_string, std::string& json);
  std::string typed_value() const;

  const CallSyntax* syntax_;
  const ArgumentTypes* types_;
  State state_ = State::between;
  std::string brackets_;  // the open brackets, innermost last
  bool is_escaped_ = false;
  std::string held_;  // a key, or a value whose type is not known until it ends
  const ArgumentType* type_ = nullptr;
};

}  // namespace puna
