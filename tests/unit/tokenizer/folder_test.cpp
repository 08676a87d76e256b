#include "vocabularies.h"

namespace puna {
namespace {

// `stages` and `model` are more members for the file and its model, each with a comma after it.
std::string tokenizer_json(std::string_view stages = "", std::string_view model = "") {
  return fmt::format(R"({{{} "model": {{"type": "BPE", "merges": ["a b", "< x", "<x >"], {}
      "vocab": {{"a": 0, "b": 1, "ab": 2, "<": 3, "x": 4, ">": 5, "<x": 6, "<x>": 7, "▁": 8,
                 "<s>": 9, "</s>": 10}}}}}})",
                     stages, model);
}

Tokenizer load(std::string_view stages = "", std::string_view model = "") {
  return Tokenizer::from_json(tokenizer_json(stages, model));
}

std::string error_in(std::string_view stages, std::string_view model = "") {
  return error_of([&] { load(stages, model); });
}

std::string split_by(std::string_view regex) {
  return fmt::format(R"("pre_tokenizer": {{"type": "Split", "pattern": {{"Regex": "{}"}}}},)",
                     regex);
}

std::vector<Token> ends(const Tokenizer& tokenizer) {
  return {tokenizer.end_tokens().begin(), tokenizer.end_tokens().end()};
}

TEST(TokenizerJson, MergesHaveTwoSpellings) {
  EXPECT_THAT(load().encode("ab<x"), ElementsAre(2, 6));
  EXPECT_THAT(load("", R"("merges": [["a", "b"]],)").encode("ab<x"), ElementsAre(2, 3, 4));
}

TEST(TokenizerJson, AddedTokensGetTheNextFreeIdsWhateverTheFileSays) {
  const Tokenizer tokenizer = load(R"("added_tokens": [{"id": 50, "content": "p"},
      {"id": 51, "content": "<s>"}, {"id": 11, "content": "q"}, {"id": 52, "content": "p"}],)");
  EXPECT_THAT(tokenizer.encode("p<s>q"), ElementsAre(11, 9, 12));
  EXPECT_EQ(tokenizer.size(), 13);
}

TEST(TokenizerJson, TheTemplateAddsBothEnds) {
  const Tokenizer tokenizer = load(R"("post_processor": {"type": "TemplateProcessing",
      "single": [{"SpecialToken": {"id": "B"}}, {"Sequence": {}}, {"SpecialToken": {"id": "E"}}],
      "special_tokens": {"B": {"ids": [9]}, "E": {"ids": [10]}}},)");
  EXPECT_THAT(tokenizer.encode("a"), ElementsAre(9, 0, 10));
  EXPECT_THAT(tokenizer.encode("a", kPlain), ElementsAre(0));
}

TEST(TokenizerJson, WhatIsNotSupportedIsRefusedByName) {
  EXPECT_THAT(error_in("", R"("type": "WordLevel",)"), HasSubstr("'WordLevel' is not supported"));
  EXPECT_THAT(error_in("", R"("dropout": 0.1,)"), HasSubstr("'dropout'"));
  EXPECT_THAT(error_in("", R"("end_of_word_suffix": "</w>",)"), HasSubstr("'end_of_word_suffix'"));
  for (const char* stage : {"normalizer", "pre_tokenizer", "post_processor"}) {
    EXPECT_THAT(error_in(fmt::format(R"("{}": {{"type": "Nmt"}},)", stage)),
                AllOf(HasSubstr(stage), HasSubstr("'Nmt' is not supported")));
  }
  for (const char* regex : {R"(a\\K)", "(?R)", "(*ACCEPT)", "[a&&b]", "[a[^b]]", R"((a)\\1)"}) {
    EXPECT_THAT(error_in(split_by(regex)), HasSubstr("not supported in a regular expression"));
  }
}

TEST(TokenizerJson, MalformedFilesAreRefused) {
  EXPECT_THAT(error_in("", R"("merges": ["b a"],)"), HasSubstr("merge of 'b' and 'a'"));
  EXPECT_THAT(error_in("", R"("merges": [7],)"), HasSubstr("not a pair"));
  EXPECT_THAT(error_in("", R"("fuse_unk": 1,)"), HasSubstr("'fuse_unk' should be a JSON boolean"));
  EXPECT_THAT(error_in(R"("added_tokens": [3],)"), HasSubstr("added_tokens"));
  EXPECT_THAT(error_in(split_by("(a")), HasSubstr("pattern '(a'"));
  EXPECT_THAT(error_in(split_by("[a")), HasSubstr("ends too early"));
  EXPECT_THAT(error_in(R"("post_processor": {"type": "BertProcessing", "cls": ["c", 11]},)"),
              HasSubstr("not a token id below 11"));
  for (const char* text : {"", "[]", "{}", R"({"model": {"merges": [], "vocab": {"a": -1}}})"}) {
    EXPECT_THAT(error_of([&] { Tokenizer::from_json(text); }), HasSubstr("tokenizer.json"));
  }
}

TEST(TokenizerJson, RunawayStagesEndInAnError) {
  const std::string text(60, 'a');
  EXPECT_THAT(error_of([&] { load(split_by("(a|aa)+(?=b)")).encode(text); }),
              HasSubstr("too costly"));

  const auto repeated = [&](const char* stage, const char* list, const char* step) {
    std::string steps = step;
    for (int i = 0; i < 20; ++i) steps.append(",").append(step);
    const auto stages =
        fmt::format(R"("{}": {{"type": "Sequence", "{}": [{}]}},)", stage, list, steps);
    return error_of([&] { load(stages).encode(text); });
  };
  EXPECT_THAT(repeated("normalizer", "normalizers",
                       R"({"type": "Replace", "pattern": {"String": "a"}, "content": "aa"})"),
              HasSubstr("grows the text"));
  EXPECT_THAT(repeated("pre_tokenizer", "pretokenizers",
                       R"({"type": "Split", "pattern": {"Regex": "."}},
                          {"type": "Metaspace", "replacement": "b"})"),
              HasSubstr("grows the text"));
}

TEST(Chat, TheMaskFollowsTheTextThroughTheNormalizer) {
  const Tokenizer tokenizer = load(R"("normalizer": {"type": "Sequence", "normalizers": [
      {"type": "NFKC"}, {"type": "Lowercase"}, {"type": "Prepend", "prepend": "▁"},
      {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}]},
      "added_tokens": [{"content": "<x>", "normalized": true}],)");
  EXPECT_THAT(tokenizer.encode("＜X＞"), ElementsAre(7));
  EXPECT_THAT(tokenizer.encode_chat(chat({"", "＜X＞"})), ElementsAre(8, 6, 5));
  EXPECT_THAT(tokenizer.encode_chat(chat({"<x", "＞"})), ElementsAre(8, 6, 5));
  EXPECT_THAT(tokenizer.encode_chat(chat({"", "ＡＢ ", "<x>", "ａ"})), ElementsAre(8, 2, 7, 0));
  // The model has no token for "?" and leaves it out, which joins the two halves.
  EXPECT_THAT(tokenizer.encode_chat(chat({"", "<?x>"})), ElementsAre(8, 6, 5));
}

class Folder : public ::testing::Test {
 protected:
  Folder() { folder_.write("tokenizer.json", tokenizer_json()); }
  Tokenizer open() const { return Tokenizer::from_folder(folder_.path()); }

  TemporaryFolder folder_;
};

TEST_F(Folder, EndTokensComeFromTheSettings) {
  EXPECT_THAT(ends(open()), ElementsAre());
  folder_.write("config.json", R"({"bos_token_id": 9, "eos_token_id": 1})");
  EXPECT_THAT(ends(open()), ElementsAre(1));
  EXPECT_EQ(open().bos(), 9);
  folder_.write("generation_config.json", R"({"eos_token_id": [7, 0, 99]})");
  EXPECT_THAT(ends(open()), ElementsAre(0, 7));
  EXPECT_THAT(open().encode_chat(chat({"<x>", "<x>"})), ElementsAre(7, 6, 5));
  folder_.write("special_tokens_map.json", R"({"eos_token": {"content": "<s>"}})");
  EXPECT_EQ(open().eos(), 9);
  folder_.write("tokenizer_config.json", R"({"bos_token": null, "eos_token": "</s>"})");
  EXPECT_THAT(ends(open()), ElementsAre(0, 7, 10));
  EXPECT_EQ(open().eos(), 10);
  EXPECT_EQ(open().bos(), std::nullopt);
}

TEST_F(Folder, TokensThatOnlyTheSettingsAddServeTheTemplate) {
  folder_.write("tokenizer_config.json", R"({"additional_special_tokens": ["<s>"],
      "added_tokens_decoder": {"11": {"content": "<ab>", "special": true}}})");
  EXPECT_THAT(open().encode_chat(chat({"<s><ab>", "<ab>"})), ElementsAre(9, 11, 3, 2, 5));
  EXPECT_THAT(open().encode("<ab>", kSpecial), ElementsAre(3, 2, 5));
}

TEST_F(Folder, FilesSavedOnWindowsLoadOrNameTheirEncoding) {
  folder_.write("tokenizer.json", "\uFEFF" + tokenizer_json("\r\n") + "\r\n");
  folder_.write("tokenizer_config.json", "\uFEFF{\r\n\"eos_token\": \"</s>\"\r\n}\r\n");
  EXPECT_THAT(open().encode("ab"), ElementsAre(2));
  EXPECT_EQ(open().eos(), 10);
  folder_.write("tokenizer.json", std::string_view("\xFF\xFE{\0}\0", 6));
  EXPECT_THAT(error_of([&] { open(); }), HasSubstr("UTF-16"));
}

TEST_F(Folder, ErrorsNameTheFile) {
  folder_.write("generation_config.json", R"({"eos_token_id": "two"})");
  EXPECT_THAT(error_of([&] { open(); }),
              AllOf(HasSubstr("generation_config.json"), HasSubstr("eos_token_id")));
  remove(folder_.path() / "tokenizer.json");
  folder_.write("tokenizer.model", "");
  EXPECT_THAT(error_of([&] { open(); }), HasSubstr("has tokenizer.model but no tokenizer.json"));
}

}  // namespace
}  // namespace puna
