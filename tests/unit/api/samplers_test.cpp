#include "api/library.h"
#include "support/tiny_vocabulary.h"

namespace puna {
namespace {

class Chains : public Library {
 protected:
  Chains() {
    puna_sampler* made = nullptr;
    EXPECT_OK(puna_sampler_create(model.get(), 1, &made));
    chain.reset(made);
  }

  // Later ids are likelier.
  static puna_status sample(puna_sampler* sampler, puna_token& token) {
    const Floats logits = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11};
    return puna_sample(sampler, logits.data(), logits.size(), &token);
  }
  static Tokens reply(puna_sampler* sampler, int count) {
    Tokens tokens(count);
    for (puna_token& token : tokens) EXPECT_OK(sample(sampler, token));
    return tokens;
  }

  Owned<puna_sampler> chain{nullptr, puna_sampler_free};
};

TEST_F(Chains, AGrammarLeadsAChainAndItsClone) {
  puna_grammar* grammar = nullptr;
  EXPECT_FAILS(puna_grammar_create(model.get(), PUNA_GBNF, "root ::= (", nullptr, 0, &grammar),
               PUNA_ERROR, "the grammar");
  EXPECT_OK(puna_grammar_create(model.get(), PUNA_REGEX, "cabcu", nullptr, 0, &grammar));
  model.reset();
  context.reset();
  EXPECT_FAILS(puna_grammar_accept(grammar, kA), PUNA_ERROR, "does not allow");
  EXPECT_FAILS(puna_grammar_accept(grammar, 1 << 20), PUNA_ERROR, "does not allow");
  EXPECT_OK(puna_grammar_accept_text(grammar, "c", 1));
  const uint32_t* words = nullptr;
  size_t count = 0;
  EXPECT_OK(puna_grammar_mask(grammar, &words, &count));
  EXPECT_THAT(std::vector(words, words + count), ElementsAre(1 << kA | 1 << kAb | 1 << kAbc));
  EXPECT_OK(puna_sampler_add_grammar(chain.get(), grammar));
  puna_grammar_free(grammar);
  EXPECT_OK(puna_sampler_add(chain.get(), R"({"temperature": 0})"));
  EXPECT_OK(puna_sampler_accept(chain.get(), kAb));
  EXPECT_EQ(puna_sampler_accept(chain.get(), kAb), PUNA_ERROR);
  puna_sampler* copy = nullptr;
  EXPECT_OK(puna_sampler_clone(chain.get(), &copy));
  EXPECT_OK(puna_sampler_start(chain.get(), nullptr, 0));
  EXPECT_THAT(reply(chain.get(), 3), ElementsAre(kAbc, kU, kEnd));
  EXPECT_THAT(reply(copy, 3), ElementsAre(kC, kU, kEnd));
  puna_sampler_free(copy);
}

TEST_F(Chains, StepsRunInTheOrderThatTheyWereAdded) {
  const auto drop_first = [](void* /*data*/, puna_candidate* list, size_t* count,
                             const puna_token* /*history*/, size_t /*size*/) {
    list[0] = list[--*count];
    return 0;
  };
  EXPECT_OK(puna_sampler_add(chain.get(), R"({"top_k": 3})"));
  EXPECT_OK(puna_sampler_add_custom(chain.get(), drop_first, nullptr));
  EXPECT_OK(puna_sampler_add(chain.get(), R"({"temperature": 0.5})"));
  puna_candidate list[] = {{7, 0}, {2, 9}, {5, std::log(2.0F)}, {4, -1}, {1, -INFINITY}};
  size_t count = std::size(list);
  puna_token token = -1;
  EXPECT_OK(puna_sampler_apply(chain.get(), list, &count, &token));
  ASSERT_EQ(count, 2);
  for (const puna_candidate& one : std::span(list, count))
    EXPECT_FLOAT_EQ(one.probability, one.token == 5 ? 0.8F : 0.2F);
  EXPECT_THAT(token, ::testing::AnyOf(5, 7));
}

TEST_F(Chains, BadStepsAreRefused) {
  EXPECT_FAILS(puna_sampler_add(chain.get(), R"({"top_q": 3})"), PUNA_ERROR, "top_q");
  EXPECT_FAILS(puna_sampler_add(chain.get(), R"({"top_p": 3})"), PUNA_ERROR, "top_p");
  const puna_token beyond = 12;
  const float bias = 1;
  EXPECT_FAILS(puna_sampler_add_biases(chain.get(), &beyond, &bias, 1), PUNA_ERROR, "is 12");
  const float logit = NAN;
  puna_token token = 0;
  EXPECT_FAILS(puna_sample(chain.get(), &logit, 1, &token), PUNA_ERROR, "NaN");
  EXPECT_FAILS(puna_sample(chain.get(), &logit, 0, &token), PUNA_ERROR, "no token is left");
  const auto grow = [](void* /*data*/, puna_candidate* /*list*/, size_t* count,
                       const puna_token* /*history*/, size_t /*size*/) {
    ++*count;
    return 0;
  };
  EXPECT_OK(puna_sampler_add_custom(chain.get(), grow, nullptr));
  EXPECT_FAILS(sample(chain.get(), token), PUNA_ERROR, "raised the count");
  EXPECT_OK(puna_sampler_add(chain.get(), R"({"mirostat": 2})"));
  EXPECT_FAILS(puna_sampler_add(chain.get(), "{}"), PUNA_ERROR, "ends a chain");
}

}  // namespace
}  // namespace puna
