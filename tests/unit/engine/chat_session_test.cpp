#include "engine/chat_session.h"

#include "engine/tiny_model.h"
#include "support/testing.h"

namespace puna {
namespace {

enum : Token { kUnknown, kBos, kEnd, kA, kB, kC, kAb, kBc, kAbc, kSpace, kU, kMark };

Metadata vocabulary() {
  Metadata metadata;
  metadata.set("tokenizer.ggml.model", std::string("llama"));
  metadata.set("tokenizer.ggml.tokens", Metadata::Strings{"<unk>", "<s>", "</s>", "a", "b", "c",
                                                          "ab", "bc", "abc", "\u2581", "u", "<m>"});
  metadata.set("tokenizer.ggml.token_type", Metadata::Integers{2, 3, 3, 1, 1, 1, 1, 1, 1, 1, 1, 3});
  metadata.set("tokenizer.ggml.scores", Metadata::Numbers(12, 0));
  metadata.set("tokenizer.ggml.add_space_prefix", false);
  metadata.set("tokenizer.ggml.add_bos_token", true);
  metadata.set("tokenizer.ggml.bos_token_id", int64_t{kBos});
  metadata.set("tokenizer.ggml.eos_token_id", int64_t{kEnd});
  metadata.set("tokenizer.chat_template",
               std::string("{{ bos_token }}{% for m in messages %}{{ m.content }}<m>{% endfor %}"));
  return metadata;
}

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
  const ChatTemplate chat_template = ChatTemplate::from_gguf(vocabulary()).value();
  ChatSession session(context, tokenizer, chat_template, {});
  const GenerateOptions options{
      .sampler = {.temperature = 100, .banned = {kUnknown, kBos, kEnd, kMark}}, .max_tokens = 50};

  const Reply first = session.answer("u", options);
  EXPECT_EQ(first.prompt_tokens, 3);
  ASSERT_NE(tokenizer.encode(first.text, {.add_ends = false}), first.tokens);
  const Reply second = session.answer("u", options);
  EXPECT_EQ(second.prompt_tokens, 3 + 50 + 3);
  EXPECT_EQ(second.cached_tokens, 3 + 49);
  EXPECT_EQ(second.finish, Finish::max_tokens);

  session.clear();
  EXPECT_EQ(session.answer("u", options).tokens, first.tokens);
}

}  // namespace
}  // namespace puna
