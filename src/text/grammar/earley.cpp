#include "text/grammar/earley.h"

#include "text/grammar/code_ranges.h"

namespace puna {
namespace {

// The origin of an item in the row that is being built, which has no id until it is complete.
constexpr uint32_t kThisRow = UINT32_MAX;
// The first two positions are before and after the start symbol.
constexpr uint32_t kMatched = 1;
// The row for `alone`. In it, the end of Symbol{}, which no grammar can match, counts as a match.
constexpr uint32_t kLoneRow = 0;

}  // namespace

// Extends `marked` to a fixed point: a rule is marked if one of its alternatives has only marked
// symbols. This finds the nullable rules, and those that can match at all.
std::vector<bool> Earley::spread_to_rules(const Rules& rules, std::vector<bool> marked) {
  struct Alternative {
    size_t rule;
    size_t unmarked;
  };
  std::vector<Alternative> alternatives;
  std::vector<std::vector<uint32_t>> uses(marked.size());
  std::vector<size_t> ready;
  for (size_t rule = 0; rule < marked.size(); ++rule) {
    for (const std::vector<Symbol>& parts : rules.definitions[rule].alternatives) {
      size_t unmarked = 0;
      for (const Symbol part : parts) {
        if (marked.at(size_t(part))) continue;
        uses[size_t(part)].push_back(uint32_t(alternatives.size()));
        ++unmarked;
      }
      if (unmarked == 0) ready.push_back(rule);
      alternatives.push_back({rule, unmarked});
    }
  }
  while (!ready.empty()) {
    const size_t rule = ready.back();
    ready.pop_back();
    if (marked[rule]) continue;
    marked[rule] = true;
    for (const uint32_t use : uses[rule]) {
      if (--alternatives[use].unmarked == 0) ready.push_back(alternatives[use].rule);
    }
  }
  return marked;
}

Earley::Earley(Grammar grammar, const TokenTrie& tokens)
    : tokens_(&tokens), expressions_(std::move(grammar.expressions)) {
  const auto rules = std::make_shared<Rules>(
      Rules{.definitions = std::move(grammar.definitions_), .reserved = grammar.reserved_});
  rules_ = rules;
  std::vector<bool> can_match;
  for (const Grammar::Definition& symbol : rules->definitions) {
    can_match.push_back(symbol.kind == Grammar::Definition::of_tokens
                            ? tokens.has_any_of(symbol.token_set)
                            : !expressions_.is_empty(symbol.bytes));
    rules->is_nullable.push_back(expressions_.contains(symbol.bytes, ""));
  }
  can_match = spread_to_rules(*rules, can_match);
  rules->is_nullable = spread_to_rules(*rules, rules->is_nullable);

  rules->positions = {{grammar.start, false}, {Symbol{}, false}};
  rules->starts.resize(can_match.size());
  for (size_t rule = 0; rule < can_match.size(); ++rule) {
    for (const std::vector<Symbol>& parts : rules->definitions[rule].alternatives) {
      const auto is_live = [&](Symbol part) { return bool(can_match[size_t(part)]); };
      if (!std::all_of(parts.begin(), parts.end(), is_live)) continue;
      rules->starts[rule].push_back(uint32_t(rules->positions.size()));
      for (const Symbol part : parts) rules->positions.push_back({part, false});
      rules->positions.push_back({Symbol(rule), true});
    }
  }

  state_of(scans_, false);
  rows_.add({uint32_t(Symbol{}), kMatched, kLoneRow});
  if (!can_match.at(size_t(grammar.start))) return;
  add_item({0, kThisRow});
  start_ = close_row();
}

Earley::Scan Earley::scan(State state, size_t index) const {
  const uint32_t* words = &states_[uint32_t(state)][1 + 3 * index];
  return {Expr(words[0]), Symbol(words[1]), words[2]};
}

void Earley::append_scans(State state, std::vector<Scan>& scans) const {
  for (size_t i = 0; i < scan_count(state); ++i) scans.push_back(scan(state, i));
}

FirstSet Earley::first_set(State state) {
  FirstSet joined;
  for (size_t i = 0; i < scan_count(state); ++i) {
    joined |= expressions_.store().first_set(scan(state, i).rest);
  }
  return joined;
}

State Earley::state_of(std::vector<Scan>& scans, bool is_match) {
  budget().spend(4 + scans.size());
  std::sort(scans.begin(), scans.end());
  scans.erase(std::unique(scans.begin(), scans.end()), scans.end());
  words_.assign(1, is_match);
  for (const Scan& one : scans) {
    words_.insert(words_.end(), {uint32_t(one.rest), uint32_t(one.terminal), one.row});
  }
  return State(states_.add(words_).id);
}

State Earley::after_byte(State from, uint8_t byte) {
  ExpressionStore& store = expressions_.store();
  const size_t count = scan_count(from);
  store.budget.spend(1 + count / 4);
  scans_.clear();
  endings_.clear();
  for (size_t i = 0; i < count; ++i) {
    const auto [before, terminal, row] = scan(from, i);
    const Expr rest = store.derive(before, byte);
    if (rest == Expr::nothing || store.is_empty(rest)) continue;
    if (store.node(rest).is_nullable) endings_.insert(endings_.end(), {uint32_t(terminal), row});
    if (rest != Expr::empty_text) scans_.push_back({rest, terminal, row});
  }
  const State opened = endings_.empty() ? State::dead : after_terminals();
  if (scans_.empty()) return opened;
  append_scans(opened, scans_);
  return state_of(scans_, is_match(opened));
}

State Earley::after_token(State from, Token token) {
  State as_text = State::dead;
  if (has_bit(tokens_->text_tokens(), token) && !holds(rules_->reserved, token)) {
    as_text = from;
    for (const char byte : tokens_->tokenizer().piece(token)) {
      as_text = after_byte(as_text, uint8_t(byte));
    }
  }
  endings_.clear();
  for (size_t i = 0; i < scan_count(from); ++i) {
    const auto [rest, terminal, row] = scan(from, i);
    if (rest == Expr::nothing && tokens_->is_in(token_set(terminal), token)) {
      endings_.insert(endings_.end(), {uint32_t(terminal), row});
    }
  }
  if (endings_.empty()) return as_text;
  const State as_token = after_terminals();
  scans_.clear();
  append_scans(as_text, scans_);
  append_scans(as_token, scans_);
  return state_of(scans_, is_match(as_text) || is_match(as_token));
}

State Earley::after_end_of(const Scan& scan) {
  endings_ = {uint32_t(scan.terminal), scan.row};
  return after_terminals();
}

State Earley::alone(Expr set) {
  scans_ = {{set, Symbol{}, kLoneRow}};
  return state_of(scans_, false);
}

template <class Visit>
void Earley::each_waiter(Symbol symbol, uint32_t row, Visit visit) {
  const Interner::Words words = rows_[row];
  size_t low = 0;
  for (size_t high = words.size() / 3; low < high;) {
    const size_t middle = (low + high) / 2;
    if (words[3 * middle] < uint32_t(symbol)) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  for (size_t at = 3 * low; at < words.size() && words[at] == uint32_t(symbol); at += 3) {
    visit(Item{words[at + 1], words[at + 2] == kThisRow ? row : words[at + 2]});
  }
}

// The state that opens when the terminals in `endings_` end.
State Earley::after_terminals() {
  const auto [id, is_new] = ending_ids_.add(endings_);
  if (is_new) after_endings_.push_back(State::dead);
  if (after_endings_[id] != State::dead) return after_endings_[id];
  seen_.clear();
  agenda_.clear();
  for (size_t i = 0; i < endings_.size(); i += 2) {
    each_waiter(Symbol(endings_[i]), endings_[i + 1], [&](Item item) { add_item(item); });
  }
  return after_endings_[id] = close_row();
}

void Earley::add_item(Item item) {
  budget().spend(1);
  if (seen_.add({item.position, item.origin}).is_new) agenda_.push_back(item);
}

// An item that would only complete its rule is replaced by the items that wait for the rule, as in
// a tail call. So right recursion builds no chain of rows, as with Leo's items (1991).
void Earley::add_waiter(Waiter first) {
  tail_calls_.assign(1, first);
  while (!tail_calls_.empty()) {
    const Waiter waiter = tail_calls_.back();
    tail_calls_.pop_back();
    budget().spend(1);
    const Position next = rules_->positions[waiter.position];
    if (!next.is_end || waiter.origin == kThisRow) {
      waiters_.push_back(waiter);
    } else if (seen_.add({uint32_t(waiter.symbol), uint32_t(next.symbol), waiter.origin}).is_new) {
      each_waiter(next.symbol, waiter.origin, [&](Item caller) {
        tail_calls_.push_back({waiter.symbol, caller.position, caller.origin});
      });
    }
  }
}

// Predicts and completes all that follows from the agenda.
State Earley::close_row() {
  bool matches = false;
  waiters_.clear();
  while (!agenda_.empty()) {
    const auto [position, origin] = agenda_.back();
    agenda_.pop_back();
    const auto [symbol, is_end] = rules_->positions[position];
    if (position == kMatched) {
      matches = true;
    } else if (!is_end) {
      add_waiter({symbol, position + 1, origin});
      // Stepping over it here stands for all empty completions (Aycock and Horspool, 2002).
      if (rules_->is_nullable[size_t(symbol)]) add_item({position + 1, origin});
      const std::vector<uint32_t>& starts = rules_->starts[size_t(symbol)];
      if (starts.empty() || !seen_.add({uint32_t(symbol)}).is_new) continue;
      budget().spend(starts.size());
      for (const uint32_t first : starts) agenda_.push_back({first, kThisRow});
    } else if (origin != kThisRow) {
      each_waiter(symbol, origin, [&](Item item) { add_item(item); });
    }
  }

  budget().spend(waiters_.size());
  std::sort(waiters_.begin(), waiters_.end());
  waiters_.erase(std::unique(waiters_.begin(), waiters_.end()), waiters_.end());
  words_.clear();
  for (const Waiter& waiter : waiters_) {
    words_.insert(words_.end(), {uint32_t(waiter.symbol), waiter.position, waiter.origin});
  }
  const uint32_t row = rows_.add(words_).id;
  std::vector<Scan> scans;
  for (const Waiter& waiter : waiters_) {
    const Grammar::Definition& awaited = definition(waiter.symbol);
    if (awaited.kind == Grammar::Definition::rule || awaited.bytes == Expr::empty_text) continue;
    scans.push_back({awaited.bytes, waiter.symbol, row});
  }
  return state_of(scans, matches);
}

}  // namespace puna
