#include "api/library/grammar.h"
#include "text/chat/constraint.h"
#include "text/chat/reply/reply_rules.h"

using namespace puna;

puna_status puna_grammar_create(const puna_model* model, int32_t kind, const char* source,
                                const char* const* triggers, size_t trigger_count,
                                puna_grammar** grammar) {
  return abi::guarded([&] {
    using Kind = Constraint::Kind;
    constexpr std::array kKinds = {Kind::grammar, Kind::regex, Kind::choices, Kind::schema};
    puna_grammar*& out = abi::emptied(grammar, "grammar");
    const auto& own = abi::required(model, "model").state;
    Constraint constraint{kKinds[abi::in_range(kind, PUNA_GBNF, PUNA_JSON_SCHEMA, "kind")],
                          abi::required_text(source, "source")};
    for (const char* trigger : abi::array(triggers, trigger_count, "triggers"))
      constraint.triggers.push_back(abi::required_text(trigger, "a trigger"));
    out = new puna_grammar{std::make_shared<api::GrammarState>(
        api::GrammarState{{}, own, *own->prompter().constrain(constraint)->matcher})};
  });
}

puna_status puna_grammar_clone(puna_grammar* grammar, puna_grammar** copy) {
  return abi::guarded([&] {
    puna_grammar*& out = abi::emptied(copy, "copy");
    out = new puna_grammar{std::make_shared<api::GrammarState>(*abi::Use(grammar, "grammar"))};
  });
}

void puna_grammar_free(puna_grammar* grammar) { delete grammar; }

puna_status puna_grammar_mask(puna_grammar* grammar, const uint32_t** words, size_t* count) {
  return abi::guarded([&] {
    abi::emptied(words, "words");
    abi::emptied(count, "count");
    const std::span<const uint32_t> mask = abi::Use(grammar, "grammar")->matcher.mask();
    *words = mask.data();
    *count = mask.size();
  });
}

puna_status puna_grammar_accept(puna_grammar* grammar, puna_token token) {
  return abi::guarded([&] { abi::Use(grammar, "grammar")->take(token); });
}

puna_status puna_grammar_accept_text(puna_grammar* grammar, const char* text, size_t size) {
  return abi::guarded([&] {
    const std::string_view bytes(abi::array(text, size, "text").data(), size);
    if (!abi::Use(grammar, "grammar")->matcher.take(bytes))
      fail("the grammar does not allow {} here", quote(bytes));
  });
}
