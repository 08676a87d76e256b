// An input is a tokenizer's description, a NUL, and a text to encode. The description is a
// tokenizer.json if it begins with a brace, RWKV's vocabulary if with a digit, and otherwise GGUF
// metadata: a key and its values on each line, with tabs between them.

#include "text/tokenizer/tokenizer.h"

#include <charconv>
#include <cstdlib>

#include "base/error.h"
#include "text/tokenizer/loaders/loaders.h"
#include "weights/checkpoint/metadata.h"

namespace puna {
namespace {

std::string_view take_until(std::string_view& text, char end) {
  const std::string_view taken = text.substr(0, text.find(end));
  text.remove_prefix(std::min(text.size(), taken.size() + 1));
  return taken;
}

// The letter before a key gives the type of its value.
Metadata::Value to_value(char type, std::string_view line) {
  Metadata::Strings strings;
  Metadata::Integers integers;
  Metadata::Numbers numbers;
  do {
    const std::string& text = strings.emplace_back(take_until(line, '\t'));
    std::from_chars(text.data(), text.data() + text.size(), integers.emplace_back());
    numbers.push_back(std::strtod(text.c_str(), nullptr));
  } while (!line.empty());
  switch (type) {
    case 'b': return integers[0] != 0;
    case 'i': return integers[0];
    case 's': return strings[0];
    case 'I': return integers;
    case 'N': return numbers;
    default: return strings;
  }
}

Tokenizer load(std::string_view description) {
  if (description.starts_with('{')) return Tokenizer::from_json(description);
  if (description.find_first_of("0123456789") == 0) parse_rwkv_vocabulary(description);
  Metadata metadata;
  while (!description.empty()) {
    std::string_view line = take_until(description, '\n');
    const std::string_view key = take_until(line, '\t');
    if (key.empty()) continue;
    metadata.set(fmt::format("tokenizer.{}", key.substr(1)), to_value(key[0], line));
  }
  return Tokenizer::from_gguf(metadata);
}

void exercise(const Tokenizer& tokenizer, std::string_view text) {
  const auto check = [&](std::span<const Token> ids) {
    for (const Token id : ids) PUNA_ASSERT(id >= 0 && id < tokenizer.size());
    tokenizer.decode(ids);
  };
  check(tokenizer.end_tokens());
  check(tokenizer.encode(text));
  check(tokenizer.encode(text, {.add_ends = false, .special = true}));
  check(tokenizer.encode_chat({std::string(text), {{text.size() / 3, text.size() * 2 / 3}}}));
  tokenizer.bytes_left_out(text);
  const std::string_view half = text.substr(text.size() / 2);
  if (tokenizer.infill_tokens().can_fill()) check(tokenizer.encode_infill(text, half));
  const TokenPair pair = tokenizer.encode_pair(text, half);
  PUNA_ASSERT(pair.ids.size() == pair.types.size());
  check(pair.ids);
}

}  // namespace
}  // namespace puna

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  std::string_view input(reinterpret_cast<const char*>(data), size);
  try {
    const puna::Tokenizer tokenizer = puna::load(puna::take_until(input, '\0'));
    puna::exercise(tokenizer, input);
  } catch (const puna::Error&) {
  }
  return 0;
}
