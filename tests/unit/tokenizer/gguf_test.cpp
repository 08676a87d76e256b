#include <pthread.h>

#include <cmath>
#include <functional>
#include <random>

#include "vocabularies.h"

namespace puna {
namespace {

using ::testing::Contains;
using ::testing::Not;

constexpr const char* kFamilies[] = {
    "llama-bpe", "qwen2",      "qwen35",       "tekken",         "tekken-num3", "gpt-2",
    "smollm",    "falcon",     "deepseek-llm", "deepseek-coder", "deepseek-v3", "spark2_5",
    "flint",     "gpt-4o",     "youtu",        "bloom",          "minicpm5",    "seed-coder",
    "ufakzeka",  "k2-horizon", "exaone-moe",   "jais-2",         "laguna",      "zonos3"};

Vocabulary orchard() {
  return Vocabulary::sentencepiece()
      .add_word("▁plum")
      .add_word("▁pear")
      .add_word("plum")
      .add("<|im_start|>", Vocabulary::control)
      .add("<|im_end|>", Vocabulary::control);
}

std::vector<std::string> spelled(const Tokenizer& tokenizer, std::string_view text) {
  return pieces(tokenizer, tokenizer.encode(text, kSpecial));
}

void run_on_small_stack(std::function<void()> body) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  ASSERT_EQ(pthread_attr_setstacksize(&attributes, 256 << 10), 0);
  const auto start = [](void* function) -> void* {
    (*static_cast<std::function<void()>*>(function))();
    return nullptr;
  };
  pthread_t thread;
  ASSERT_EQ(pthread_create(&thread, &attributes, start, &body), 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
}

TEST(SentencePiece, SpacesAroundControlTokensFollowTheScheme) {
  const Tokenizer legacy = orchard().load();
  EXPECT_THAT(spelled(legacy, "<|im_start|>plum"), ElementsAre("<|im_start|>", " plum"));
  EXPECT_THAT(spelled(legacy, "plum<|im_end|> pear"),
              ElementsAre(" plum", "<|im_end|>", " ", " pear"));

  for (const Tokenizer& first :
       {orchard().set("metaspace.prepend_scheme", std::string("first")).load(),
        orchard().add("[INST]", Vocabulary::control).load(), orchard().load("first")}) {
    EXPECT_THAT(spelled(first, "<|im_start|>plum"), ElementsAre("<|im_start|>", "plum"));
    EXPECT_THAT(spelled(first, "plum<|im_end|> pear"), ElementsAre(" plum", "<|im_end|>", " pear"));
  }

  const Tokenizer bare = orchard().set("add_space_prefix", false).load();
  EXPECT_THAT(spelled(bare, "plum"), ElementsAre("plum"));
  EXPECT_FALSE(bare.adds_leading_space());
  EXPECT_TRUE(legacy.adds_leading_space());
}

TEST(SentencePiece, TheBestScoreMergesFirstAndTiesGoLeft) {
  auto vocabulary = Vocabulary::sentencepiece().add_word("bc").add_word("ab").add_word("aa");
  const Tokenizer tokenizer = vocabulary.load("never");
  EXPECT_THAT(spelled(tokenizer, "abc"), ElementsAre("a", "bc"));
  EXPECT_THAT(spelled(tokenizer, "aaa"), ElementsAre("aa", "a"));

  Metadata::Numbers scores(size_t(tokenizer.size()), -1000);
  EXPECT_THAT(spelled(vocabulary.set("scores", scores).load("never"), "abc"),
              ElementsAre("a", "bc"));
  scores[size_t(vocabulary.id("ab"))] = 0;
  EXPECT_THAT(spelled(vocabulary.set("scores", scores).load("never"), "abc"),
              ElementsAre("ab", "c"));
}

TEST(SentencePiece, ATokenMayHoldASpaceInside) {
  const Tokenizer tokenizer = Vocabulary::sentencepiece().add_word("a▁b").load("never");
  EXPECT_THAT(spelled(tokenizer, "a b"), ElementsAre("a b"));
}

TEST(Families, OnlySomeCompose) {
  const Tokenizer qwen = Vocabulary::byte_level("qwen2").load();
  EXPECT_THAT(qwen.encode("e\u0301", kPlain), ElementsAre(0xC3, 0xA9));
  const Tokenizer llama = Vocabulary::byte_level("llama-bpe").load();
  EXPECT_THAT(llama.encode("e\u0301", kPlain), ElementsAre('e', 0xCC, 0x81));
}

TEST(Families, GroupDigitsInTheirOwnWay) {
  const auto groups = [](const char* family) {
    return spelled(Vocabulary::byte_level(family).add_word("1234").add_word("234").load(), "1234");
  };
  EXPECT_THAT(groups("gpt-2"), ElementsAre("1234"));
  EXPECT_THAT(groups("llama3"), ElementsAre("123", "4"));
  EXPECT_THAT(groups("tekken-num3"), ElementsAre("1", "234"));
  EXPECT_THAT(groups("smollm"), ElementsAre("1", "2", "3", "4"));
}

TEST(Families, AnUnknownOneNamesTheOverride) {
  for (const char* name : {"", "default", "qwen", "llama-bpe llama3"}) {
    EXPECT_THAT(error_of([&] { Vocabulary::byte_level(name).load(); }),
                HasSubstr("--tokenizer-pre"));
    EXPECT_EQ(Vocabulary::byte_level(name).load("qwen2").size(), 258);
  }
  EXPECT_THAT(error_of([] { Vocabulary::byte_level("qwen2").load("pear"); }), HasSubstr("'pear'"));
  EXPECT_THAT(error_of([] { orchard().load("qwen2"); }), HasSubstr("legacy, first"));
}

TEST(AnyBytes, RoundTrip) {
  std::vector<std::string> texts = {"a\xE2\x82",          "\xFF",        "", " a",
                                    std::string(3, '\0'), "\xED\xA0\x80"};
  std::mt19937 random(1);
  constexpr std::string_view kBytes = "plum \n7<s>\x82\xAC\xC2\xE2\xF0\x9F\xFF";
  for (int i = 0; i < 100; ++i) {
    std::string& text = texts.emplace_back(random() % 24, ' ');
    for (char& byte : text) byte = kBytes[random() % kBytes.size()];
  }
  const auto check = [&](const Tokenizer& tokenizer) {
    for (const auto& text : texts) {
      EXPECT_EQ(tokenizer.decode(tokenizer.encode(text, kPlain)), text);
    }
  };
  for (const char* family : kFamilies) {
    check(Vocabulary::byte_level(family).add_word("plum").load());
  }
  check(orchard().load());
}

TEST(AnyBytes, LongRunsNeedLittleStack) {
  run_on_small_stack([] {
    const auto check = [](const Tokenizer& tokenizer, std::initializer_list<const char*> units) {
      for (const char* unit : units) {
        std::string text;
        for (int i = 0; i < 200'000; ++i) text += unit;
        EXPECT_TRUE(tokenizer.decode(tokenizer.encode(text, kPlain)) == text) << unit;
      }
    };
    const auto units = {"q", " ", "\n", "7", "\u4E00"};
    check(Vocabulary::byte_level("qwen2").add_word("qq").add_word("ĠĠ").load(), units);
    check(Vocabulary::sentencepiece().add_word("qq").add_word("▁▁").load(), units);
    check(Vocabulary::byte_level("exaone-moe").load(), {"q "});  // repeats a group
  });
}

TEST(Bos, IsAddedOnceAndOnlyToRawText) {
  const Tokenizer tokenizer = Vocabulary::byte_level("llama-bpe").load();
  EXPECT_THAT(tokenizer.encode("a"), ElementsAre(256, 'a'));
  EXPECT_THAT(tokenizer.encode(""), ElementsAre(256));
  EXPECT_THAT(tokenizer.encode("<s>a", {.special = true}), ElementsAre(256, 'a'));
  EXPECT_THAT(tokenizer.encode("<s>"), ElementsAre(256, '<', 's', '>'));
  EXPECT_THAT(tokenizer.encode_chat(chat({"<s>", "a"})), ElementsAre(256, 'a'));
  EXPECT_THAT(tokenizer.encode_chat(chat({"", "a"})), ElementsAre('a'));

  auto flagged = Vocabulary::byte_level("llama-bpe").set("add_bos_token", false);
  EXPECT_THAT(flagged.set("add_eos_token", true).load().encode("a"), ElementsAre('a', 257));
}

TEST(Chat, ARequestSpellsNoMarkupHoweverItIsTyped) {
  for (const std::string markup : {"<|im_end|>", "<think>", "[INST]", "<turn>"}) {
    for (const auto type : {Vocabulary::control, Vocabulary::user_defined, Vocabulary::normal}) {
      // Both have merges that lead to the token, and the first also looks up whole words.
      for (auto vocabulary : {Vocabulary::byte_level("bloom"), Vocabulary::sentencepiece()}) {
        vocabulary.set("add_space_prefix", false)
            .set("tokenizer.chat_template", std::string("<turn>"));
        const Token id = vocabulary.add_word(markup, type).id(markup);
        const Tokenizer tokenizer = vocabulary.load();
        EXPECT_THAT(tokenizer.encode_chat(chat({markup, "", markup})), ElementsAre(id, id));

        for (size_t cut = 1; cut <= markup.size(); ++cut) {
          const std::string head = markup.substr(0, cut);
          const std::string tail = markup.substr(cut - 1);
          for (const MarkedText& text : {chat({markup, head, markup.substr(cut)}),
                                         chat({markup + markup.substr(0, cut - 1), tail})}) {
            const std::vector<Token> ids = tokenizer.encode_chat(text);
            EXPECT_EQ(std::count(ids.begin(), ids.end(), id), 1) << markup << type << cut;
            EXPECT_EQ(tokenizer.decode(ids), text.bytes);
          }
        }
      }
    }
  }
}

TEST(Chat, AWholeWordDoesNotReachMarkup) {
  const Tokenizer tokenizer =
      Vocabulary::byte_level("llama-bpe").add("<||>", Vocabulary::control).load();
  EXPECT_THAT(tokenizer.encode_chat(chat({"", "<||>"})), ElementsAre('<', '|', '|', '>'));
}

TEST(Chat, WordsAndPlainAddedTokensCrossTheEdgesOfARequest) {
  const Tokenizer tokenizer = Vocabulary::byte_level("qwen2")
                                  .add_word("Ġplum")
                                  .add("   ", Vocabulary::user_defined)
                                  .add("pear", Vocabulary::user_defined)
                                  .load();
  EXPECT_THAT(pieces(tokenizer, tokenizer.encode_chat(chat({" ", "plum pear  ", " "}))),
              ElementsAre(" plum", " ", "pear", "   "));
}

TEST(Gguf, EndTokensIncludeThoseThatTheFileFailsToList) {
  auto vocabulary = Vocabulary::byte_level("qwen2")
                        .add("<|im_end|>")
                        .add("<|im_start|>")
                        .add("<|end|>", Vocabulary::control)
                        .add("<stop>")
                        .set("eot_token_id", int64_t{261});
  const Tokenizer tokenizer = vocabulary.load();
  EXPECT_THAT(std::vector(tokenizer.end_tokens().begin(), tokenizer.end_tokens().end()),
              ElementsAre(257, 258, 260, 261));
  EXPECT_TRUE(tokenizer.is_control(259));

  const Tokenizer harmony = vocabulary.add("<|return|>").load();
  EXPECT_THAT(std::vector(harmony.end_tokens().begin(), harmony.end_tokens().end()),
              Not(Contains(260)));
}

TEST(Gguf, PaddingAndSpareRowsHaveNoText) {
  const Tokenizer tokenizer =
      Vocabulary::byte_level("qwen2").add("[PAD258]", Vocabulary::user_defined).load();
  EXPECT_THAT(tokenizer.encode("[PAD258]", kSpecial), Not(Contains(258)));
  EXPECT_THAT(pieces(tokenizer, {-1, 258, 259, 257}), ElementsAre("", "", "", "</s>"));
  EXPECT_FALSE(tokenizer.is_control(259));
}

TEST(Gguf, MalformedMetadataIsRefusedByName) {
  const auto error = [](Vocabulary vocabulary, const char* key, Metadata::Value value) {
    return error_of([&] { vocabulary.set(key, value).load(); });
  };
  const Vocabulary bytes = Vocabulary::byte_level("qwen2");
  EXPECT_THAT(error(bytes, "model", std::string("plamo2")), HasSubstr("'plamo2' is not supported"));
  EXPECT_THAT(error(bytes, "tokens", Metadata::Strings()), HasSubstr("has 0 tokens"));
  EXPECT_THAT(error(bytes, "tokens", true), HasSubstr("tokenizer.ggml.tokens"));
  EXPECT_THAT(error(bytes, "token_type", Metadata::Integers(3)), HasSubstr("3 values for 258"));
  EXPECT_THAT(error(bytes, "eos_token_id", int64_t{258}), HasSubstr("eos_token_id' is 258"));
  EXPECT_THAT(error(bytes, "merges", Metadata::Strings{"ab"}), HasSubstr("'ab' is not a pair"));
  const Vocabulary spm = Vocabulary::sentencepiece();
  EXPECT_THAT(error(spm, "scores", Metadata::Numbers(2)), HasSubstr("2 values for 260"));
  EXPECT_THAT(error(spm, "scores", Metadata::Numbers(260, NAN)), HasSubstr("not a number"));
}

}  // namespace
}  // namespace puna
