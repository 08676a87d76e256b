#pragma once

#include <memory>
#include <optional>
#include <string_view>

struct pcre2_real_code_8;

namespace puna::llama {

// A regular expression over bytes, in ECMAScript's syntax as far as PCRE2 can follow it.
class Pattern {
 public:
  explicit Pattern(std::string_view source);

  // Where the first group that is not empty begins, or else the whole match.
  std::optional<size_t> find(std::string_view text) const;

 private:
  std::shared_ptr<pcre2_real_code_8> code_;
};

}  // namespace puna::llama
