#include "pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>

#include "boundary.h"

namespace puna::llama {
namespace {

PCRE2_SPTR bytes_of(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

std::string message_of(int error) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(error, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

}  // namespace

Pattern::Pattern(std::string_view source) {
  uint32_t options = PCRE2_DOLLAR_ENDONLY | PCRE2_ALT_BSUX | PCRE2_ALLOW_EMPTY_CLASS;
  if (source.starts_with('^') && source.ends_with('$'))
    options |= PCRE2_ANCHORED | PCRE2_ENDANCHORED;
  int error = 0;
  size_t offset = 0;
  code_.reset(pcre2_compile(bytes_of(source), source.size(), options, &error, &offset, nullptr),
              pcre2_code_free);
  if (!code_) fail("the pattern '{}', at byte {}: {}", source, offset, message_of(error));
}

std::optional<size_t> Pattern::find(std::string_view text) const {
  const std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> match(
      pcre2_match_data_create_from_pattern(code_.get(), nullptr), pcre2_match_data_free);
  if (!match) throw std::bad_alloc();
  const int groups =
      pcre2_match(code_.get(), bytes_of(text), text.size(), 0, 0, match.get(), nullptr);
  if (groups == PCRE2_ERROR_NOMATCH) return std::nullopt;
  if (groups < 0) fail("a pattern could not be matched: {}", message_of(groups));
  const size_t* bounds = pcre2_get_ovector_pointer(match.get());
  for (int i = 2; i < 2 * groups; i += 2) {
    if (bounds[i] < bounds[i + 1]) return bounds[i];
  }
  return bounds[0];
}

}  // namespace puna::llama
