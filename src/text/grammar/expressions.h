#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/byte_set.h"

namespace puna {

// A set of byte strings that a regular expression describes. Equal ids are equal sets.
enum class Expr : uint32_t { nothing, empty_text };

inline constexpr int kUnbounded = -1;

struct CodeRange {
  int32_t first;
  int32_t last;
};
using CodeRanges = std::vector<CodeRange>;  // ascending and disjoint

class ExpressionStore;

// Builds and owns regular expressions over bytes, with intersection (`both`) and difference
// (`without`). Past its work budget, any function throws a Refusal.
class Expressions {
 public:
  Expressions();
  Expressions(const Expressions& other);
  Expressions(Expressions&& other) noexcept;
  Expressions& operator=(Expressions other) noexcept;
  ~Expressions();

  Expr bytes(std::string_view text);
  Expr byte_of(const ByteSet& set);
  // One character, in UTF-8. Surrogates are left out.
  Expr character_of(const CodeRanges& ranges);
  Expr sequence(const std::vector<Expr>& parts);
  Expr either(const std::vector<Expr>& options);
  Expr both(Expr a, Expr b);
  Expr without(Expr kept, Expr removed);
  // The counts are kept as numbers, so their size costs nothing.
  Expr repeat(Expr part, int least, int most = kUnbounded);
  // Any byte string that contains none of `texts`.
  Expr lacking(const std::vector<std::string>& texts);

  bool is_empty(Expr set);
  bool contains(Expr set, std::string_view text);

  // For this module's own use.
  ExpressionStore& store() { return *store_; }

 private:
  std::unique_ptr<ExpressionStore> store_;
};

}  // namespace puna
