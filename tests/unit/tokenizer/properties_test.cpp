// The fast paths, against plain references, on seeded random input.

#include <fmt/format.h>
#include <utf8proc.h>

#include <map>
#include <random>
#include <thread>

#include "base/json.h"
#include "text/tokenizer/id_list.h"
#include "text/tokenizer/loaders/gguf_families.h"
#include "text/tokenizer/models/word_cache.h"
#include "text/tokenizer/normalizer.h"
#include "text/tokenizer/splitter.h"
#include "vocabularies.h"

namespace puna {
namespace {

using Texts = std::vector<std::string>;

const Texts kValidParts = {
    " ",      " ",      "\n", "\r\n", "\t",  "\u00A0", "\u180E", "a",      "b",      "plum",
    "A",      "'",      "'s", "'r",   "'LL", "ſ",      "1",      "23",     "٣",      ".",
    "/",      "日",     "が", "한",   "é",   "\u0301", "\u0323", "\u1100", "\u1161", "\u11A8",
    "\u09C7", "\u09BE", "ﬁ",  "ｶ",    "ﾞ",   "Ж",      "\u212B", "🍑",      "\x04",   "▁"};

// Some of `parts`, now and then in a long run.
std::string random_text(std::mt19937& random, const Texts& parts, size_t most_parts) {
  std::string text;
  for (size_t count = random() % (most_parts + 1); count > 0; --count) {
    const std::string& part = parts[random() % parts.size()];
    for (size_t times = random() % 40 == 0 ? random() % 300 : 1; times > 0; --times) text += part;
  }
  return text;
}

Texts any_parts() {
  Texts parts = kValidParts;
  parts.insert(parts.end(), {"\xFF", "\xE2\x96", "\x80", "\xED\xA0\x80", std::string(1, '\0')});
  return parts;
}

class SplitComparison {
 public:
  explicit SplitComparison(std::string_view regex) : steps_{SplitStep{Pattern::regex(regex)}} {}

  const Pattern& pattern() const { return std::get<SplitStep>(steps_[0]).pattern; }

  Texts by_splitter(std::string_view text) {
    Texts all;
    splitter_.split(text, true, [&](const Words& words) {
      for (size_t i = 0; i < words.size(); ++i) all.emplace_back(words[i]);
    });
    return all;
  }

  Texts by_pcre2(std::string_view text) const {
    Texts all;
    size_t at = 0;
    const auto cut_at = [&](size_t end) {
      if (end > at) all.emplace_back(text.substr(at, end - at));
      at = end;
    };
    pattern().for_each_match(text, [&](ByteRange match) {
      cut_at(match.begin);
      cut_at(match.end);
    });
    cut_at(text.size());
    return all;
  }

 private:
  std::vector<SplitterStep> steps_;
  WordSplitter splitter_{steps_};
};

TEST(SplitDfa, CutsAsPcre2ForEveryFamily) {
  std::mt19937 random(1);
  const Texts parts = any_parts();
  for (const BpeFamily& family : all_families()) {
    for (const std::string_view regex : family.patterns) {
      if (regex.empty()) continue;
      SplitComparison split(regex);
      for (int round = 0; round < 60; ++round) {
        const std::string text = random_text(random, parts, round == 0 ? 1000 : 12);
        ASSERT_EQ(split.by_splitter(text), split.by_pcre2(text)) << regex;
      }
    }
  }
}

TEST(SplitDfa, TakesTheCommonFamilies) {
  for (const char* name : {"gpt-2", "llama-bpe", "qwen2", "qwen35", "gpt-4o", "tekken", "smollm",
                           "deepseek-v3", "kimi-k2"}) {
    for (const std::string_view regex : family_named(name)->patterns) {
      EXPECT_TRUE(regex.empty() || Pattern::regex(regex).nfa() != nullptr) << name;
    }
  }
}

std::string random_regex(std::mt19937& random, int depth) {
  const Texts atoms = {"a", "b", " ", ".", "[ab]", "[^a]", "\\s", "\\S", "\\p{L}", "é", "(?i:A)"};
  const Texts repeats = {"", "", "", "?", "*", "+", "??", "*?", "+?", "++", "?+", "{2}", "{1,3}"};
  std::string regex;
  for (size_t count = 1 + random() % 3; count > 0; --count) {
    const std::string& atom = atoms[random() % atoms.size()];
    const size_t kind = random() % 10;
    if (kind == 0) {
      regex += (random() % 2 == 0 ? "(?!" : "(?=") + atom + ")";
    } else {
      regex += kind == 1 && depth > 0 ? "(?:" + random_regex(random, depth - 1) + ")" : atom;
      regex += repeats[random() % repeats.size()];
    }
  }
  return random() % 2 == 0 ? regex : regex + "|" + random_regex(random, 0);
}

TEST(SplitDfa, CutsAsPcre2ForRandomPatterns) {
  std::mt19937 random(2);
  const Texts letters = {"a", "a", "b", "A", " ", "\n", "é", "1"};
  int with_nfa = 0;
  for (int round = 0; round < 1000; ++round) {
    const std::string regex = random_regex(random, 1);
    SplitComparison split(regex);
    if (split.pattern().nfa() == nullptr) continue;
    ++with_nfa;
    for (int i = 0; i < 20; ++i) {
      std::string text;
      for (size_t size = random() % 12; size > 0; --size) text += letters[random() % 8];
      ASSERT_EQ(split.by_splitter(text), split.by_pcre2(text)) << regex;
    }
  }
  EXPECT_GT(with_nfa, 400);
}

TEST(SplitDfa, HandsACostlyPatternBackToPcre2) {
  std::mt19937 random(3);
  std::string text;
  for (int i = 0; i < 20000; ++i) text += random() % 60 == 0 ? ' ' : char('a' + random() % 2);
  // One has too many states, and one reads the same bytes again and again.
  for (const char* regex : {"[ab]*a[ab]{12}", "[ab]+c|."}) {
    SplitComparison split(regex);
    for (int round = 0; round < 2; ++round) {
      EXPECT_EQ(split.by_splitter(text), split.by_pcre2(text)) << regex;
    }
  }
}

// A random BPE over a few letters, and the textbook's way to apply it.
class RandomBpe {
 public:
  RandomBpe(std::mt19937& random, bool byte_level, int missing_bytes) : byte_level_(byte_level) {
    id_of("<unk>");
    for (int byte = missing_bytes; byte < 256; ++byte) {
      id_of(byte_level ? spelled(std::string(1, char(byte))) : byte_token(uint8_t(byte)));
    }
    Texts tokens;
    for (const std::string& letter : characters(spelled("ab é日"))) {
      id_of(tokens.emplace_back(letter));
    }
    Json merges = Json::array();
    while (ranks_.size() < 40) {
      const std::string left = tokens[random() % tokens.size()];
      const std::string right = tokens[random() % (1 + random() % tokens.size())];
      if (!ranks_.emplace(std::pair(left, right), ranks_.size()).second) continue;
      merges.push_back({left, right});
      id_of(tokens.emplace_back(left + right));
    }
    file_["model"] = {{"vocab", ids_}, {"merges", merges}, {"byte_fallback", !byte_level}};
    if (!byte_level) file_["model"].update({{"unk_token", "<unk>"}, {"fuse_unk", true}});
    file_["pre_tokenizer"] = byte_level ? Json{{"type", "ByteLevel"}, {"use_regex", false}}
                                        : Json{{"type", "Metaspace"},
                                               {"replacement", "▁"},
                                               {"split", false},
                                               {"prepend_scheme", "never"}};
  }

  Tokenizer load() const { return Tokenizer::from_json(file_.dump()); }

  std::vector<Token> encode(const std::string& text) const {
    Texts symbols;
    bool has_unknown = false;  // it goes before the next known character
    for (const std::string& letter : characters(spelled(text))) {
      if (ids_.contains(letter)) {
        if (std::exchange(has_unknown, false)) symbols.emplace_back("<unk>");
        symbols.push_back(letter);
      } else if (ids_.contains(byte_token(letter[0]))) {
        for (const char byte : letter) symbols.push_back(byte_token(byte));
      } else {
        has_unknown = !byte_level_;
      }
    }
    if (has_unknown) symbols.emplace_back("<unk>");
    for (;;) {
      std::pair<size_t, size_t> best{SIZE_MAX, 0};
      for (size_t i = 0; i + 1 < symbols.size(); ++i) {
        const auto found = ranks_.find({symbols[i], symbols[i + 1]});
        if (found != ranks_.end()) best = std::min(best, {found->second, i});
      }
      if (best.first == SIZE_MAX) break;
      symbols[best.second] += symbols[best.second + 1];
      symbols.erase(symbols.begin() + ptrdiff_t(best.second) + 1);
    }
    std::vector<Token> ids;
    for (const std::string& symbol : symbols) ids.push_back(ids_.at(symbol));
    return ids;
  }

 private:
  static Texts characters(std::string_view text) {
    Texts all;
    for (; !text.empty(); text.remove_prefix(all.back().size())) {
      all.emplace_back(text.substr(0, first_character(text).size));
    }
    return all;
  }

  std::string spelled(const std::string& text) const {
    std::string spelling;
    if (byte_level_) append_byte_level(spelling, text);
    for (size_t i = 0; !byte_level_ && i < text.size(); ++i) {
      spelling += text[i] == ' ' ? "▁" : text.substr(i, 1);
    }
    return spelling;
  }

  void id_of(const std::string& token) { ids_.emplace(token, Token(ids_.size())); }

  bool byte_level_;
  std::map<std::string, Token> ids_;
  std::map<std::pair<std::string, std::string>, size_t> ranks_;
  Json file_;
};

TEST(BpeProperty, MergesAsTheTextbookWithAColdOrWarmCache) {
  std::mt19937 random(4);
  const Texts letters = {"a", "b",  "a",  "b",    " ", "é",    "日",
                         "é", "日", "本", "\x97", "x", "\x04", "\xFF"};
  for (int round = 0; round < 16; ++round) {
    const RandomBpe reference(random, round % 2 == 0, round % 4 < 2 ? 0 : 5);
    const Tokenizer tokenizer = reference.load();
    for (int i = 0; i < 40; ++i) {
      std::string text;
      for (size_t size = i == 0 ? 200 : random() % 30; size > 0; --size) {
        text += letters[random() % letters.size()];
      }
      const std::vector<Token> expected = reference.encode(text);
      ASSERT_EQ(tokenizer.encode(text), expected) << round << " " << text;
      ASSERT_EQ(tokenizer.encode(text), expected) << round << " " << text;
    }
  }
}

TEST(WordCache, KeepsChatsApartFromRawText) {
  const Tokenizer tokenizer =
      Vocabulary::byte_level("gpt-2").add_word("<>", Vocabulary::control).load();
  for (int round = 0; round < 2; ++round) {
    EXPECT_THAT(pieces(tokenizer, tokenizer.encode("<>", kPlain)), ElementsAre("<>"));
    EXPECT_THAT(tokenizer.encode_chat(chat({"", "<>"})), ElementsAre('<', '>'));
  }
}

TEST(WordCache, SharesNoWordWithAPrivateScope) {
  WordCache cache;
  const auto is_cached = [&] {
    const std::array<size_t, 2> bounds = {0, 4};
    std::vector<Token> ids;
    bool is_encoded = false;
    const auto encode = [&](std::string_view /*word*/) {
      ids.push_back(7);
      return is_encoded = true;
    };
    cache.expect(4);
    cache.append(Words::between("word", bounds), 0, encode, ids);
    EXPECT_THAT(ids, ElementsAre(7));
    return !is_encoded;
  };
  EXPECT_FALSE(is_cached());
  EXPECT_TRUE(is_cached());
  for (int request = 0; request < 2; ++request) {
    const PrivateWords scope;
    EXPECT_FALSE(is_cached());
    EXPECT_TRUE(is_cached());
  }
  EXPECT_FALSE(is_cached());
}

// With no merges, the ids are the bytes. Each thread brings more words than a cache holds.
TEST(WordCache, ServesManyThreadsPastItsLimit) {
  const Tokenizer tokenizer = Vocabulary::byte_level("gpt-2").load();
  std::vector<std::thread> threads;
  for (int seed = 0; seed < 3; ++seed) {
    threads.emplace_back([&, seed] {
      std::mt19937 random(seed);
      for (int round = 0; round < 10; ++round) {
        std::string text;
        while (text.size() < 120'000) text += random() % 9 == 0 ? ' ' : char('a' + random() % 26);
        EXPECT_TRUE(std::ranges::equal(tokenizer.encode(text, kPlain), text));
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
}

TEST(NormalForms, AgreeWithUtf8procOnTheWholeText) {
  using Kind = NormalizerStep::Kind;
  std::mt19937 random(5);
  for (const auto& [kind, reference] :
       {std::pair{Kind::nfc, &utf8proc_NFC}, std::pair{Kind::nfd, &utf8proc_NFD},
        std::pair{Kind::nfkc, &utf8proc_NFKC}, std::pair{Kind::nfkd, &utf8proc_NFKD}}) {
    for (int round = 0; round < 1500; ++round) {
      Passage passage{random_text(random, kValidParts, 10)};
      const std::unique_ptr<uint8_t, void (*)(void*)> expected(
          reference(reinterpret_cast<const uint8_t*>(passage.bytes.c_str())), std::free);
      normalize(std::array{NormalizerStep{kind}}, passage);
      ASSERT_EQ(passage.bytes, reinterpret_cast<const char*>(expected.get()));
    }
  }
}

TEST(CharacterAt, AgreesWithUtf8proc) {
  for (int pair = 0; pair < 0x10000; ++pair) {
    const std::string bytes = {char(pair >> 8), char(pair), "\x80\xBF\xC0z"[pair % 7 % 4]};
    for (size_t size = 1; size <= 3; ++size) {
      const std::string_view text(bytes.data(), size);
      ASSERT_EQ(character_at(text, 0).code, first_character(text).code) << pair;
      ASSERT_EQ(character_at(text, 0).size, first_character(text).size) << pair;
    }
  }
}

TEST(JoinIds, WritesDecimals) {
  std::vector<Token> ids;
  for (Token id = 0; id < 100'000'000; id += id < 20'000 ? 1 : 9973) ids.push_back(id);
  EXPECT_TRUE(join_ids(ids, ", ") == fmt::format("{}", fmt::join(ids, ", ")));
  EXPECT_EQ(join_ids({}, ","), "");
}

TEST(TokenizerJson, QuotesAMalformedEntry) {
  const auto error = [](std::string_view model) {
    return error_of([&] { Tokenizer::from_json(fmt::format(R"({{"model": {{{}}}}})", model)); });
  };
  EXPECT_THAT(error(R"("merges": [], "vocab": {"a": 0, "b": [1]})"), HasSubstr("[1]"));
  EXPECT_THAT(error(R"("merges": [], "vocab": {"a": -1})"), HasSubstr("is not a token id"));
  EXPECT_THAT(error(R"("vocab": {"a": 0}, "merges": [["a", 7]])"), HasSubstr("7]"));
  EXPECT_THAT(error(R"("vocab": [["a", 0], ["b", 1, 2]])"), HasSubstr("1,2]"));
  EXPECT_THAT(error(R"("vocab": [)" + std::string(200, '[')), HasSubstr("nests deeper"));
  EXPECT_THAT(error(R"("vocab": [,])"), HasSubstr("not valid JSON"));
}

}  // namespace
}  // namespace puna
