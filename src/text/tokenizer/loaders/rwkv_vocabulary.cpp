#include "text/tokenizer/loaders/loaders.h"

#include <charconv>

#include "base/error.h"
#include "text/tokenizer/characters.h"

namespace puna {
namespace {

size_t to_number(std::string_view digits, int base, size_t limit) {
  size_t number = limit;
  const char* end = digits.data() + digits.size();
  if (std::from_chars(digits.data(), end, number, base).ptr != end || number >= limit) {
    fail("{} should be a number below {}", quote(digits), limit);
  }
  return number;
}

std::string read_token(std::string_view literal) {
  const bool is_bytes = literal.starts_with('b');
  literal.remove_prefix(is_bytes);
  if (literal.size() < 2 || literal[0] != literal.back()) fail("the token should be in quotes");
  return unescape_python(literal.substr(1, literal.size() - 2), is_bytes);
}

}  // namespace

std::string unescape_python(std::string_view literal, bool is_bytes) {
  std::string bytes;
  for (size_t at = 0; at < literal.size(); ++at) {
    if (literal[at] != '\\' || at + 1 == literal.size()) {
      bytes += literal[at];
      continue;
    }
    const char letter = literal[++at];
    const size_t digits = letter == 'x' ? 2 : letter == 'u' ? 4 : letter == 'U' ? 8 : 0;
    if (digits == 0) {
      bytes += letter == 'n' ? '\n' : letter == 't' ? '\t' : letter == 'r' ? '\r' : letter;
      continue;
    }
    const size_t code = to_number(literal.substr(at + 1, digits), 16, is_bytes ? 256 : 0x110000);
    is_bytes ? bytes.push_back(char(code)) : append_character(bytes, int32_t(code));
    at += digits;
  }
  return bytes;
}

TokenizerPipeline parse_rwkv_vocabulary(std::string_view text) {
  std::vector<std::string> tokens(1);
  LongestMatch model;
  for (size_t number = 1; !text.empty(); ++number) {
    std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(text.size(), line.size() + 1));
    line.remove_suffix(trailing_space(line));
    if (line.empty()) continue;
    with_context(fmt::format("line {}", number), [&] {
      const size_t first = line.find(' ');
      const size_t last = line.rfind(' ');
      if (first == last) fail("an id, a token and its size are wanted");
      const size_t id = to_number(line.substr(0, first), 10, kMaxTokens);
      if (id >= tokens.size()) tokens.resize(id + 1);
      tokens[id] = read_token(line.substr(first + 1, last - first - 1));
      if (tokens[id].size() != to_number(line.substr(last + 1), 10, kMaxTokenBytes + 1)) {
        fail("the token has {} bytes, which is not the size given", tokens[id].size());
      }
      model.vocabulary.add(tokens[id], Token(id));
    });
  }

  TokenizerPipeline pipeline;
  pipeline.model = std::move(model);
  pipeline.decode_spellings(std::vector<std::string_view>(tokens.begin(), tokens.end()));
  // The file leaves out id 0, which ends a document.
  pipeline.added_tokens.push_back({.text = "<s>", .id = 0, .special = true});
  pipeline.set_added_piece(pipeline.added_tokens.back());
  pipeline.end_tokens = {0};
  return pipeline;
}

}  // namespace puna
