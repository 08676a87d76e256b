#pragma once

#include <set>

#include "text/chat/reply/reply_parser.h"
#include "text/grammar/matcher.h"

namespace puna {

// How one request's replies are constrained and read. Each choice works on a copy of the matcher.
struct ReplyRules {
  ReplyLayout layout = {};
  std::set<Token> markers = {};  // the control tokens that the parser must see
  std::optional<Matcher> matcher = {};
  bool keeps_first_space = false;  // the constraint matched the leading space, so it stays
  std::optional<int> reasoning_budget = {};
  std::vector<Token> reasoning_close = {};  // forced on the model once the budget is spent
};

}  // namespace puna
