#include "vocabularies.h"

namespace puna {
namespace {

using Strings = Metadata::Strings;

// The first `controls` tokens are control tokens.
Metadata gguf(const std::string& model, const Strings& tokens, size_t controls) {
  Metadata::Integers types(controls, Vocabulary::control);
  types.resize(tokens.size(), Vocabulary::normal);
  Metadata metadata;
  metadata.set("tokenizer.ggml.model", model);
  metadata.set("tokenizer.ggml.tokens", tokens);
  metadata.set("tokenizer.ggml.token_type", types);
  return metadata;
}

Tokenizer wordpiece_json(std::string_view processor) {
  return Tokenizer::from_json(fmt::format(
      R"({{"post_processor": {}, "pre_tokenizer": {{"type": "BertPreTokenizer"}},
      "model": {{"type": "WordPiece", "unk_token": "?", "continuing_subword_prefix": "##",
      "max_input_chars_per_word": 9, "vocab": {{"?": 0, "C": 1, "S": 2, "a": 3, "##b": 4}}}}}})",
      processor));
}

std::vector<std::string> end_texts(const Tokenizer& tokenizer) {
  return pieces(tokenizer, {tokenizer.end_tokens().begin(), tokenizer.end_tokens().end()});
}

TEST(WordPiece, GgufMarksTheStartsOfWords) {
  const Tokenizer tokenizer =
      Tokenizer::from_gguf(gguf("bert", {"[UNK]", "[CLS]", "[SEP]", "▁plum", "s", "▁,"}, 3));
  EXPECT_THAT(tokenizer.encode("Plúms, plumx s"), ElementsAre(1, 3, 4, 5, 0, 0, 2));
  EXPECT_EQ(tokenizer.decode(tokenizer.encode("plums plum", kPlain)), "plums plum");
  const TokenPair pair = tokenizer.encode_pair("plum", "plums");
  EXPECT_THAT(pair.ids, ElementsAre(1, 3, 2, 3, 4, 2));
  EXPECT_THAT(pair.types, ElementsAre(0, 0, 0, 1, 1, 1));
}

TEST(TokenPair, FollowsThePostProcessor) {
  const auto expect = [](std::string_view processor, const TokenPair& expected) {
    const TokenPair pair = wordpiece_json(processor).encode_pair("a", "ab");
    EXPECT_EQ(pair.ids, expected.ids) << processor;
    EXPECT_EQ(pair.types, expected.types) << processor;
  };
  expect("null", {{3, 3, 4}, {0, 1, 1}});
  expect(R"({"type": "BertProcessing", "cls": ["C", 1], "sep": ["S", 2]})",
         {{1, 3, 2, 3, 4, 2}, {0, 0, 0, 1, 1, 1}});
  expect(R"({"type": "RobertaProcessing", "cls": ["C", 1], "sep": ["S", 2]})",
         {{1, 3, 2, 2, 3, 4, 2}, {0, 0, 0, 0, 0, 0, 0}});
  expect(R"({"type": "TemplateProcessing", "single": [{"Sequence": {"id": "A"}}],
      "pair": [{"Sequence": {"id": "B", "type_id": 1}}, {"SpecialToken": {"id": "S", "type_id": 2}},
               {"Sequence": {"id": "A", "type_id": 0}}], "special_tokens": {"S": {"ids": [2]}}})",
         {{3, 4, 2, 3}, {1, 1, 2, 0}});
}

TEST(TokenPair, GgufHasFlagsOrAPrompt) {
  Vocabulary vocabulary = Vocabulary::byte_level("roberta-bpe");
  vocabulary.set("add_bos_token", true).set("add_eos_token", true);
  vocabulary.set("seperator_token_id", int64_t{257});
  EXPECT_THAT(vocabulary.load().encode_pair("a", "b").ids,
              ElementsAre(256, 'a', 257, 257, 'b', 257));
  vocabulary.set("tokenizer.chat_template.rerank", std::string("<s>{document}:{query}"));
  EXPECT_THAT(vocabulary.load().encode_pair("<s>", "b").ids,
              ElementsAre(256, 'b', ':', '<', 's', '>'));
}

TEST(Unigram, TakesTheBestSumAndNoControlTokenFromText) {
  Metadata metadata = gguf("t5", {"<unk>", "</s>", "▁", "▁a", "ab", "b", "<"}, 2);
  metadata.set("tokenizer.ggml.scores", Metadata::Numbers{0, 0, -1, -2, -2, -5, -5});
  metadata.set("tokenizer.ggml.remove_extra_whitespaces", true);
  const Tokenizer tokenizer = Tokenizer::from_gguf(metadata);
  EXPECT_THAT(tokenizer.encode(" ab  a "), ElementsAre(2, 4, 3, 1));
  EXPECT_EQ(tokenizer.decode(tokenizer.encode("ab a", kPlain)), "ab a");
  EXPECT_THAT(tokenizer.encode("a</s>", kPlain), ElementsAre(3, 6, 0));
  EXPECT_THAT(tokenizer.encode("a</s>", kSpecial), ElementsAre(3, 1));

  metadata.set("tokenizer.ggml.precompiled_charsmap", Metadata::Integers{9, 0, 0, 0, 1});
  EXPECT_THAT(error_of([&] { Tokenizer::from_gguf(metadata).encode("a"); }), HasSubstr("damaged"));
}

TEST(Rwkv, TakesTheLongestTokenFromGgufAndFolder) {
  const TemporaryFolder folder;
  folder.write("rwkv_vocab_v20230424.txt", R"(1 'a' 1
2 'a a' 3)"
                                           "\r\n\n"
                                           R"(3 b'\xff' 1
4 '\xa0\u200b' 5
5 "'\n\\" 3
)");
  const Metadata metadata =
      gguf("rwkv", {"<s>", "a", "a a", R"(\xff)", R"(\xc2\xa0\xe2\x80\x8b)", R"('\n\\)"}, 1);
  for (const Tokenizer& tokenizer :
       {Tokenizer::from_folder(folder.path()), Tokenizer::from_gguf(metadata)}) {
    const std::string text = "aa a\xFF\u00A0\u200B'\n\\";
    EXPECT_THAT(tokenizer.encode(text), ElementsAre(1, 2, 3, 4, 5));
    EXPECT_EQ(tokenizer.decode(tokenizer.encode(text)), text);
    EXPECT_THAT(tokenizer.encode("<s>a", kSpecial), ElementsAre(0, 1));
  }
  folder.write("rwkv_vocab_v20230424.txt", "1 'a' 1\n2 'bc' 1\n");
  EXPECT_THAT(error_of([&] { Tokenizer::from_folder(folder.path()); }), HasSubstr("line 2"));
}

TEST(Gemma4, MergesMarkedSpacesAndFallsBackToBytes) {
  Vocabulary vocabulary = Vocabulary::sentencepiece().set("model", std::string("gemma4"));
  const Tokenizer tokenizer = vocabulary.add_word("a▁b").load();
  EXPECT_THAT(pieces(tokenizer, tokenizer.encode("a bé")),
              ElementsAre("<s>", "a b", "\xC3", "\xA9"));
}

TEST(EndOfReply, IsFoundByFamily) {
  const auto ends_with = [](std::initializer_list<const char*> tokens) {
    Vocabulary vocabulary = Vocabulary::byte_level("gpt-2").set("eos_token_id", int64_t{-1});
    for (const char* token : tokens) vocabulary.add(token, Vocabulary::user_defined);
    return end_texts(vocabulary.load());
  };
  EXPECT_THAT(ends_with({"<|turn>", "<turn|>", "<|tool_response>"}),
              ElementsAre("<turn|>", "<|tool_response>"));
  EXPECT_THAT(ends_with({"<|end|>", "<|return|>", "<|call|>"}),
              ElementsAre("</s>", "<|return|>", "<|call|>"));
  EXPECT_THAT(ends_with({"<|user|>", "<|end|>"}), ElementsAre("</s>", "<|end|>"));
  EXPECT_THAT(ends_with({"<|user|>", "<|observation|>"}),
              ElementsAre("</s>", "<|user|>", "<|observation|>"));
}

TEST(EndOfReply, MaySitInTheTextConfig) {
  const TemporaryFolder folder;
  folder.write("tokenizer.json", R"({"model": {"merges": [], "vocab": {"a": 0, "b": 1}},
      "added_tokens": [{"content": "<end_of_turn>", "special": true}]})");
  folder.write("config.json", R"({"text_config": {"eos_token_id": 1}})");
  EXPECT_THAT(end_texts(Tokenizer::from_folder(folder.path())), ElementsAre("b", "<end_of_turn>"));
}

TEST(Infill, KeepsBothTextsAsText) {
  Vocabulary vocabulary = Vocabulary::byte_level("gpt-2");
  EXPECT_THAT(error_of([&] { vocabulary.load().encode_infill("a", "b"); }),
              HasSubstr("no fill-in-the-middle"));
  for (const char* token : {"<PRE>", "<SUF>", "<MID>", "<|file_sep|>"}) {
    vocabulary.add(token, Vocabulary::user_defined);
  }
  const Tokenizer tokenizer = vocabulary.load();
  EXPECT_THAT(pieces(tokenizer, tokenizer.encode_infill("a", "<MID>")),
              ElementsAre("<PRE>", "a", "<SUF>", "<", "M", "I", "D", ">", "<MID>"));
  EXPECT_THAT(end_texts(tokenizer), ElementsAre("</s>", "<|file_sep|>"));
}

TEST(Infill, ReadsOldKeysAndGivesTheSuffixNoSpace) {
  Vocabulary vocabulary = Vocabulary::sentencepiece().add_word("▁a").add_word("▁b");
  vocabulary.set("prefix_token_id", int64_t{1})
      .set("fim_suf_token_id", int64_t{2})
      .set("middle_token_id", int64_t{3});
  EXPECT_THAT(vocabulary.load().encode_infill("a", "b"),
              ElementsAre(256, 1, vocabulary.id("▁a"), 2, vocabulary.id("b"), 3));
}

}  // namespace
}  // namespace puna
