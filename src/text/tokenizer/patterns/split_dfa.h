#pragma once

#include <array>
#include <map>
#include <span>
#include <string_view>
#include <vector>

#include "text/tokenizer/patterns/pattern.h"

namespace puna {

// Cuts text at both ends of each match of a pattern, with the results of PCRE2. It is a lazy DFA
// (deterministic finite automaton) over classes of characters: it makes each state and class when
// a text first needs it, so it serves one thread at a time.
class SplitDfa {
 public:
  // `pattern` must have an NFA, and outlive this.
  explicit SplitDfa(const Pattern& pattern);

  // Starts on a text, for which it allows work in proportion to the size.
  void start(std::string_view text);
  // Given the place of a cut in bounds[0], writes the next ones after it, and returns the number
  // of words between them. The end of the text is the last cut. Returns 0 if the pattern takes too
  // many states or too much work. `bounds` must have room for two words.
  size_t cut(std::span<size_t> bounds);

 private:
  using State = uint16_t;  // the offset of its row in the tables
  using Class = uint8_t;
  using Threads = std::vector<uint16_t>;  // NFA nodes, by priority

  static constexpr size_t kMaxClasses = 64;
  static constexpr size_t kLeapClasses = 32;
  static constexpr State kDead = 0;
  static constexpr State kStart = kMaxClasses;
  static constexpr Class kUnknownClass = 0;
  static constexpr Class kNoAtoms = 1;  // also stands for the end of the text

  struct Move {
    State next = kDead;
    bool follows_match = false;  // a match ends before the character
    bool is_known = false;
  };
  struct TooCostly {};

  // Two steps of `onward_` and `cuts_` at once.
  struct Leap {
    uint32_t next_row = 0;  // of `leaps_`; the first is the dead state's
    uint8_t first_cuts = 0;
    uint8_t second_cuts = 0;
  };
  // What tells states apart. The flag is `follows_match` of the move that led there.
  using StateKey = std::pair<Threads, bool>;

  Class class_of(int32_t code);
  Class learn_class(int32_t code);
  State state_of(const StateKey& key);
  Move move(State state, Class kind);
  Move learn_move(State state, Class kind);
  bool may_begin_match(int32_t code);
  size_t match_end(size_t begin);
  ByteRange find(size_t from);
  void leap(std::span<size_t> bounds, size_t& count, size_t& at, size_t& state);
  size_t cut_quickly(std::span<size_t> bounds, size_t count);

  const Pattern& pattern_;
  const Nfa& nfa_;
  std::vector<uint64_t> class_atoms_{0, 0};  // for each class, a bit for each atom that takes it
  std::vector<Class> classes_;               // by code point
  ByteFinder first_bytes_;                   // those that a match may begin with
  std::map<StateKey, State> states_;
  std::vector<const StateKey*> keys_;  // for each state
  std::vector<Move> moves_;            // by state and class
  // The same moves, except that a match that cannot grow leads straight into the next match, and
  // is flagged in `cuts_`. All that is rare or not yet known leads to kDead.
  std::vector<State> onward_;
  std::vector<uint8_t> cuts_;
  // By state and the classes of two ASCII characters. The time of a step is the latency of its
  // look-up, so this halves it.
  std::vector<Leap> leaps_;
  std::array<uint8_t, 0x80> leap_classes_{};
  std::string_view text_;
  size_t work_left_ = 0;
};

}  // namespace puna
