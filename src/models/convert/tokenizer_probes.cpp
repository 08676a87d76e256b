#include "models/convert/tokenizer_probes.h"

#include <algorithm>

#include "base/error.h"
#include "models/mapping/gguf_builder.h"

namespace puna {
namespace {

constexpr std::string_view kOrdinary =
    "The plum trees don't flower until April, and by then we'll have 1250 of them (or so).\n"
    "\"It is a well-known variety,\" she said: sweet, dark and firm.";

constexpr std::string_view kOdd[] = {
    "",
    " leading and trailing ",
    "two  spaces,   three,\ta tab \n\n\n  and lines\r\n\r\n",
    "a                                         b \n",
    "I'M HE'S they'VE 'tis CamelCaseWord XMLParser snake_case",
    "1 12 123 1234 12345678 3.14159 1,000 a1b22 x 42 ２３ ½ ٣٤٥",
    "if (a[i] != b) { return c->d / 2; } // e.g. <tag> $5 +=^~|`\n/path/to\n\n/x ...!?\n",
    "Café cafe\u0301 naïve İstanbul Straße ﬁn Ελληνικά Русский",
    "我想在apple工作1314天，好吗？ ひらがな カタカナ 한국어 ㄅㄆ",
    "नमस्ते दुनिया مرحبا، ไทย می\u200Cخواهم [\u200Cx",
    "🍑 👩\u200D🌾 a\u00A0b\u3000c \u0001\u007F — “quoted”…",
    "next\xC2\x85line",
};

}  // namespace

std::vector<std::string> words_of(const TokenizerPipeline& pipeline, std::string_view text) {
  Passage passage{std::string(text), {}, true};
  normalize(pipeline.normalizer, passage);
  std::vector<std::string> all;
  WordSplitter(pipeline.splitter)
      .split(passage.bytes, passage.starts_text, [&](const Words& words) {
        for (size_t i = 0; i < words.size(); ++i) all.emplace_back(words[i]);
      });
  return all;
}

bool cut_alike(const TokenizerPipeline& a, const TokenizerPipeline& b) {
  const auto agree = [&](std::string_view text) {
    return text.empty() || words_of(a, text) == words_of(b, text);
  };
  return agree(kOrdinary) && std::ranges::all_of(kOdd, agree);
}

void compare_tokenizers(const Tokenizer& original, const Tokenizer& converted, bool reads_pairs,
                        const ConversionNote& note) {
  const auto differs = [&](std::string_view text) {
    constexpr EncodeOptions kBare{.add_ends = false, .special = true};
    return original.encode(text, kBare) != converted.encode(text, kBare);
  };
  if (differs(kOrdinary)) refuse_for_gguf("the stages of this tokenizer.json");

  std::vector<std::string> texts(std::begin(kOdd), std::end(kOdd));
  for (Token id = 0; id < std::min(original.size(), converted.size()); ++id) {
    const std::string_view piece = original.piece(id);
    texts.push_back(original.is_control(id) ? fmt::format("a {0} b{0}c", piece)
                                            : fmt::format("{} a", piece));
  }
  if (const auto first = std::ranges::find_if(texts, differs); first != texts.end()) {
    note(fmt::format("The file's tokenizer gives other ids for some texts, such as {}.",
                     quote(*first)));
  }
  if (original.encode("") != converted.encode("") ||
      (reads_pairs && original.encode_pair("a", "b").ids != converted.encode_pair("a", "b").ids)) {
    note("The file's tokenizer puts other tokens around a text than tokenizer.json does.");
  }
  if (original.size() > converted.size()) {
    note(fmt::format("The tokens from {} on have no embedding, and are left out.",
                     quote(original.piece(converted.size()))));
  }
  for (const Token id : original.end_tokens()) {
    if (std::ranges::count(converted.end_tokens(), id) > 0) continue;
    note(fmt::format("{} does not end a reply in this file.", quote(original.piece(id))));
  }
}

}  // namespace puna
