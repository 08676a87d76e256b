#include "runtime/scheduler/chat_session.h"

#include "runtime/tiny_model.h"
#include "support/testing.h"
#include "support/tiny_vocabulary.h"

namespace puna {
namespace {

std::vector<Token> respelled(const std::vector<Token>& held, const std::vector<Token>& fresh) {
  return keep_held_spelling(Tokenizer::from_gguf(vocabulary()), held, fresh);
}

TEST(HeldSpelling, StaysWhileTheTextIsTheSame) {
  EXPECT_THAT(respelled({kBos, kA, kBc, kU, kA, kB}, {kBos, kAb, kC, kU, kAb, kMark}),
              ElementsAre(kBos, kA, kBc, kU, kA, kB, kMark));
  EXPECT_THAT(respelled({kAbc}, {kA, kB, kC, kU}), ElementsAre(kAbc, kU));
}

TEST(HeldSpelling, EndsWhereTheTextsPart) {
  EXPECT_THAT(respelled({kA, kB, kU, kA}, {kAb, kC, kA}), ElementsAre(kA, kB, kC, kA));
  EXPECT_THAT(respelled({kA, kB}, {kAbc, kU}), ElementsAre(kAbc, kU));
  EXPECT_THAT(respelled({kAbc}, {kAb}), ElementsAre(kAb));
  EXPECT_THAT(respelled({kA, kB}, {kA}), ElementsAre(kA));
  EXPECT_THAT(respelled({kA, kMark, kB}, {kAb, kU}), ElementsAre(kAb, kU));
}

TEST(ChatSession, ATurnComputesOnlyItsNewTokensAndAddsNoSecondBos) {
  const TinyModel model;
  Context context(model.recorded, {});
  const Tokenizer tokenizer = Tokenizer::from_gguf(vocabulary());
  const Prompter prompter(tokenizer, ChatTemplate::from_gguf(vocabulary()));
  ChatSession session(context, tokenizer, prompter, {});
  const GenerateOptions options{
      .sampler = {.temperature = 100, .banned = {kUnknown, kBos, kEnd, kMark}}, .max_tokens = 50};

  const Event first = session.answer("u", options);
  EXPECT_EQ(first.usage.prompt_tokens, 3);
  ASSERT_NE(tokenizer.encode(first.text(), {.add_ends = false}), first.tokens);
  const Event second = session.answer("u", options);
  EXPECT_EQ(second.usage.prompt_tokens, 3 + 50 + 3);
  EXPECT_EQ(second.usage.cached_tokens, 3 + 49);
  EXPECT_EQ(second.finish, Finish::max_tokens);

  session.clear();
  EXPECT_EQ(session.answer("u", options).tokens, first.tokens);
}

}  // namespace
}  // namespace puna
