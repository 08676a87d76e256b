#include "text/chat/reply/argument_reader.h"

#include "base/error.h"
#include "base/json.h"

namespace puna {
namespace {

using Arguments = CallSyntax::Arguments;

// Appends `text` with JSON escapes. Works byte by byte, since a chunk may end inside a character.
void add_escaped(std::string_view text, std::string& json) {
  for (const char byte : text) {
    if (uint8_t(byte) >= ' ' && byte != '"' && byte != '\\') {
      json += byte;
    } else {
      const std::string quoted = to_text(std::string(1, byte));
      json.append(quoted, 1, quoted.size() - 2);
    }
  }
}

std::string as_string(std::string_view text) {
  std::string json = "\"";
  add_escaped(text, json);
  return json + '"';
}

// Trims `text`, and turns Python's True, False and None, which templates print, into JSON.
std::string_view as_json(std::string_view text) {
  text = trim(text);
  return text == "True" ? "true" : text == "False" ? "false" : text == "None" ? "null" : text;
}

bool is_json_but_no_string(std::string_view text) {
  try {
    return !parse_json(text, "").is_string();
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

Match ArgumentReader::match_start(const CallSyntax& syntax, std::string_view text) {
  if (syntax.arguments == Arguments::tagged) {
    return {(match_any(syntax.key_opens, text) | match_any(syntax.closes, text)).kind};
  }
  const Match brace = Delimiter(" {").match(text);
  return {brace.kind, brace ? brace.size - 1 : 0};
}

size_t ArgumentReader::read(std::string_view text, std::string& json) {
  size_t used = 0;
  while (used < text.size() && !is_done()) {
    const std::string_view rest = text.substr(used);
    const std::optional<size_t> step =
        syntax_->arguments == Arguments::json     ? read_json(rest[0], json)
        : syntax_->arguments == Arguments::tagged ? read_tagged(rest, json)
                                                  : read_gemma(rest, json);
    if (!step) break;
    used += *step;
  }
  return used;
}

std::optional<size_t> ArgumentReader::read_json(char next, std::string& json) {
  json += next;
  if (state_ == State::string) {
    if (next == '"' && !is_escaped_) state_ = State::between;
    is_escaped_ = next == '\\' && !is_escaped_;
  } else if (next == '"') {
    state_ = State::string;
  } else if (next == '{') {
    brackets_ += next;
  } else if (next == '}') {
    brackets_.pop_back();
    if (brackets_.empty()) state_ = State::done;
  }
  return 1;
}

std::optional<size_t> ArgumentReader::read_tagged(std::string_view text, std::string& json) {
  if (state_ == State::between) {
    const Match key = match_any(syntax_->key_opens, text);
    if (key.kind == Match::partial) return std::nullopt;
    json += brackets_.empty() ? "{" : key ? ", " : "";
    brackets_ = '{';
    if (!key) json += '}';
    state_ = key ? State::key : State::done;
    return key.size;
  }
  if (state_ != State::key) return read_value(text, json);
  const Match of_string = match_any(syntax_->key_closes, text);
  const Match close = of_string | match_any(syntax_->other_key_closes, text);
  if (close.kind == Match::partial) return std::nullopt;
  if (!close) {
    held_ += text[0];
    return 1;
  }
  begin_value(syntax_->other_key_closes.empty() ? std::nullopt : std::optional(bool(of_string)),
              json);
  return close.size;
}

void ArgumentReader::begin_value(std::optional<bool> is_string, std::string& json) {
  const auto known = types_->find(held_);
  type_ = is_string || known == types_->end() ? nullptr : &known->second;
  json += as_string(std::exchange(held_, {})) + ": ";
  state_ =
      is_string.value_or(type_ != nullptr && !type_->admits_other) ? State::string : State::other;
  if (state_ == State::string) json += '"';
}

std::string ArgumentReader::typed_value() const {
  const std::string_view json = as_json(held_);
  const bool may_be_string = type_ != nullptr && type_->admits_strings;
  const bool is_other =
      is_json_but_no_string(json) && (!may_be_string || type_->admits_other(json));
  return is_other ? std::string(json) : as_string(held_);
}

std::optional<size_t> ArgumentReader::read_value(std::string_view text, std::string& json) {
  const size_t padding = syntax_->pads_values && text[0] == '\n' ? 1 : 0;
  const Match close = match_any(syntax_->value_closes, text.substr(padding));
  if (close.kind == Match::partial) return std::nullopt;
  if (close) {
    json += state_ == State::string ? "\"" : typed_value();
    held_.clear();
    state_ = State::between;
    return padding + close.size;
  }
  if (state_ == State::string) {
    add_escaped(text.substr(0, 1), json);
  } else {
    held_ += text[0];
  }
  return 1;
}

std::optional<size_t> ArgumentReader::read_gemma(std::string_view text, std::string& json) {
  if (state_ == State::string) return read_value(text, json);
  const char next = text[0];
  if (state_ == State::key && (next != '}' || !held_.empty())) {
    if (next != ':') {
      held_ += next;
    } else {
      json += as_string(std::exchange(held_, {})) + ": ";
      state_ = State::between;
    }
    return 1;
  }
  const Match quote = match_any(syntax_->value_closes, text);
  if (quote.kind == Match::partial) return std::nullopt;
  if (quote) {
    json += '"';
    state_ = State::string;
    return quote.size;
  }
  if (std::string_view("{}[],").find(next) == std::string_view::npos) {
    held_ += next;
    return 1;
  }
  (json += as_json(std::exchange(held_, {}))) += next;
  if (next == '{' || next == '[') brackets_ += next;
  if (next == '}' || next == ']') brackets_.pop_back();
  const bool wants_key = (next == '{' || next == ',') && brackets_.back() == '{';
  state_ = brackets_.empty() ? State::done : wants_key ? State::key : State::between;
  return 1;
}

}  // namespace puna
