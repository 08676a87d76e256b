#pragma once

#include <climits>
#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/decimal.h"
#include "text/grammar/expressions.h"

// A shape is a set of values of one JSON type, in a form that a grammar can be written from. Every
// schema is a union of shapes. A `place` is the JSON pointer of a keyword, for messages.
namespace puna::schema {

// A set of values: the index of a formula, doubled, plus one for its complement.
enum class Term : uint32_t { anything, nothing };

inline Term operator!(Term term) { return Term(uint32_t(term) ^ 1); }

// An inclusive range of sizes.
struct Count {
  static constexpr int kNoLimit = INT_MAX;

  int least = 0;
  int most = kNoLimit;

  bool has(int64_t n) const { return least <= n && n <= most; }
  bool is_empty() const { return least > most; }
  bool is_limited() const { return most != kNoLimit; }
  // What is left of `most` after `used`, as `repeat` takes it.
  int room(int used = 0) const { return is_limited() ? most - used : kUnbounded; }
  bool operator==(const Count&) const = default;
};

struct Constant {
  std::string_view text;  // null, true or false

  bool operator==(const Constant&) const = default;
};

struct Bound {
  Decimal value;
  bool is_exclusive = false;

  bool operator==(const Bound&) const = default;
};

// The multiples of units / 10^scale, or all other numbers.
struct Step {
  uint64_t units = 1;
  int scale = 0;
  bool is_negated = false;
  std::string_view place = {};

  bool operator==(const Step&) const = default;
};

struct NumberShape {
  Bound low{-Decimal::infinity()};
  Bound high{Decimal::infinity()};
  std::vector<Step> steps = {};
  bool is_digits_only = false;  // 1 and not 1.0, which many readers would not take for an integer

  bool operator==(const NumberShape&) const = default;
};

inline NumberShape numbers_up_to(Bound high) {
  NumberShape shape;
  shape.high = std::move(high);
  return shape;
}

using Names = std::vector<std::string_view>;  // sorted, each once

// A pattern or a format. Where a format is enforced more strictly than its standard, `wide` holds
// all that the standard allows, so that its complement is safe too.
struct Language {
  std::string pattern;
  std::string wide;
};

struct StringShape {
  struct Match {
    const Language* language;
    bool is_negated = false;

    bool operator==(const Match&) const = default;
  };

  Count length = {};
  const Names* choices = nullptr;
  std::vector<const Names*> excluded = {};
  std::vector<Match> matches = {};

  bool operator==(const StringShape&) const = default;
};

struct ArrayShape {
  // How many of the items from index `from` on are in `value`.
  struct Tally {
    Term value;
    Count count;
    int from = 0;
    std::string_view place = {};

    bool operator==(const Tally&) const = default;
  };

  std::vector<Term> prefix = {};
  Term rest = Term::anything;
  Count size = {};
  std::vector<Tally> tallies = {};
  // The places of a uniqueItems that must hold, and of one that must fail. Empty if there is none.
  std::string_view unique = {};
  std::string_view repeating = {};

  Term item(size_t index) const { return index < prefix.size() ? prefix[index] : rest; }
  bool operator==(const ArrayShape&) const = default;
};

struct ObjectShape {
  struct Member {
    std::string_view name;
    Term value = Term::anything;
    bool is_required = false;
    bool is_declared = false;  // in `properties`, which sets the order

    bool operator==(const Member&) const = default;
  };
  struct Entries {
    Term keys;
    Term value;
    std::string_view place = {};

    bool operator==(const Entries&) const = default;
  };

  std::vector<Member> members = {};     // their values already obey `keys` and `rules`
  Term keys = Term::anything;           // every key is one of these
  std::vector<Entries> rules = {};      // every key in `keys` has a value in `value`
  std::vector<Entries> witnesses = {};  // at least one key in `keys` has a value in `value`
  Count size = {};
  std::string_view place = {};  // of `keys` or `size`

  bool operator==(const ObjectShape&) const = default;
};

using Shape = std::variant<Constant, NumberShape, StringShape, ArrayShape, ObjectShape>;
using Shapes = std::vector<Shape>;

// A shape for each type, and for each of null, true and false.
const Shapes& all_values();

// The complement of one keyword's shape, within its JSON type.
Shapes complement(const Shape& shape);

Count intersection(Count a, Count b);

}  // namespace puna::schema
