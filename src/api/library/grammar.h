#pragma once

#include "api/library/model.h"
#include "text/grammar/matcher.h"

namespace puna::api {

struct GrammarState : abi::Exclusive {
  std::shared_ptr<const Model> model;  // keeps the matcher's token trie alive
  Matcher matcher;

  void take(Token token) {
    if (token < 0 || token >= model->tokenizer().size() || !matcher.take(token))
      fail("the grammar does not allow token {} here", token);
  }
};

}  // namespace puna::api

struct puna_grammar {
  std::shared_ptr<puna::api::GrammarState> state;
};
