#pragma once

#include "text/grammar/expression_store.h"
#include "text/grammar/token_trie.h"

namespace puna {

// A parser state: everything that the text so far leaves open. Texts that leave the same things
// open share a state, so the states form an automaton, which is built lazily.
enum class State : uint32_t { dead };

// An Earley parser over bytes. A row (an Earley set) lists the items that wait for each symbol
// predicted at some position. Rows are interned by their contents, not numbered by position.
class Earley {
 public:
  // A terminal that is being read.
  struct Scan {
    Expr rest;  // `nothing` for a token
    Symbol terminal;
    uint32_t row;

    auto operator<=>(const Scan&) const = default;
  };

  Earley(Grammar grammar, const TokenTrie& tokens);

  // Dead if the grammar matches nothing. Every other state can lead to a match.
  State start() const { return start_; }
  State after_byte(State from, uint8_t byte);
  State after_token(State from, Token token);
  // The state that follows once this scan's terminal ends.
  State after_end_of(const Scan& scan);
  // A state that matches `set` alone, outside any rule.
  State alone(Expr set);

  bool is_match(State state) const { return states_[uint32_t(state)][0] != 0; }
  size_t scan_count(State state) const { return states_[uint32_t(state)].size() / 3; }
  Scan scan(State state, size_t index) const;
  FirstSet first_set(State state);
  // Interns a state. It sorts `scans` in place.
  State state_of(std::vector<Scan>& scans, bool is_match);

  const TokenSet& token_set(Symbol terminal) const { return definition(terminal).token_set; }
  const CodeRanges& reserved_tokens() const { return rules_->reserved; }
  Expressions& expressions() { return expressions_; }
  // About the memory that it takes.
  size_t bytes() {
    return expressions_.store().bytes() + rows_.bytes() + states_.bytes() +
           std::span(rules_->definitions).size_bytes() + std::span(rules_->positions).size_bytes();
  }

 private:
  // A symbol inside an alternative, or the end of one.
  struct Position {
    Symbol symbol;  // at an end, the rule
    bool is_end;
  };

  // What never changes, and so is shared by copies.
  struct Rules {
    std::vector<Grammar::Definition> definitions;
    CodeRanges reserved;
    std::vector<Position> positions;
    std::vector<std::vector<uint32_t>> starts;  // of each rule's alternatives that can match
    std::vector<bool> is_nullable;
  };

  // An item that waits for `symbol`: once that is read, the alternative that began in the row
  // `origin` goes on at `position`.
  struct Waiter {
    Symbol symbol;
    uint32_t position;
    uint32_t origin;

    auto operator<=>(const Waiter&) const = default;
  };

  struct Item {
    uint32_t position;
    uint32_t origin;
  };

  const Grammar::Definition& definition(Symbol symbol) const {
    return rules_->definitions[size_t(symbol)];
  }
  WorkBudget& budget() { return expressions_.store().budget; }

  static std::vector<bool> spread_to_rules(const Rules& rules, std::vector<bool> marked);
  void append_scans(State state, std::vector<Scan>& scans) const;
  State after_terminals();
  template <class Visit>
  void each_waiter(Symbol symbol, uint32_t row, Visit visit);
  void add_item(Item item);
  void add_waiter(Waiter first);
  State close_row();

  const TokenTrie* tokens_;
  Expressions expressions_;
  std::shared_ptr<const Rules> rules_;
  Interner rows_;
  Interner states_;  // whether it is a match, then its scans
  Interner ending_ids_;
  std::vector<State> after_endings_;
  State start_ = State::dead;

  // Working space, for one step.
  std::vector<Scan> scans_;
  std::vector<uint32_t> endings_;  // the terminal and the row of each scan that may end here
  std::vector<Item> agenda_;
  std::vector<Waiter> waiters_, tail_calls_;
  Interner seen_;
  std::vector<uint32_t> words_;
};

}  // namespace puna
