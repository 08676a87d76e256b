#pragma once

#include <functional>
#include <map>

#include "text/chat/syntax.h"

namespace puna {

// What a tool's schema admits for one argument, where the syntax does not tell a string from JSON.
struct ArgumentType {
  bool admits_strings = true;
  std::function<bool(std::string_view json)> admits_other = {};  // empty if it admits none
};
using ArgumentTypes = std::map<std::string, ArgumentType, std::less<>>;

// Turns one call's arguments into a JSON object as they come, and takes nothing back.
class ArgumentReader {
 public:
  // Both must outlive it.
  ArgumentReader(const CallSyntax& syntax, const ArgumentTypes& types)
      : syntax_(&syntax), types_(&types) {}

  // Whether `text` begins as arguments do. The size is of the white space before them.
  static Match match_start(const CallSyntax& syntax, std::string_view text);

  // Adds to `json`, and returns how many bytes of `text` it has used.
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
  std::string brackets_;  // that are open
  bool is_escaped_ = false;
  std::string held_;  // a key, or a value whose type is not known until it ends
  const ArgumentType* type_ = nullptr;
};

}  // namespace puna
