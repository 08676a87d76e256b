#include "runtime/speculation/drafter_ensemble.h"

#include <cmath>
#include <numeric>
#include <random>

#include "base/error.h"
#include "runtime/speculation/ngram_drafter.h"
#include "support/testing.h"
#include "support/tiny_vocabulary.h"
#include "text/grammar/parsers/gbnf.h"

namespace puna {
namespace {

using ::testing::ElementsAre;
using Text = std::vector<Token>;

// Letters, spaces and brackets, and some longer tokens, so that a word's tokens depend on its
// place.
const Tokenizer& speller() {
  static const Tokenizer kSpeller = [] {
    Metadata::Strings pieces = {"<unk>", "\u2581", "\u2581c", "\u2581d", "at", "og", "\n"};
    for (const char letter : std::string_view("abcdefghijklmnopqrstuvwxyz()_."))
      pieces.emplace_back(1, letter);
    Metadata metadata;
    metadata.set("tokenizer.ggml.model", std::string("llama"));
    metadata.set("tokenizer.ggml.scores", Metadata::Numbers(pieces.size(), 0));
    metadata.set("tokenizer.ggml.tokens", pieces);
    metadata.set("tokenizer.ggml.add_bos_token", false);
    return Tokenizer::from_gguf(metadata);
  }();
  return kSpeller;
}

DrafterEnsemble guesser_after(const Text& prompt, std::optional<Matcher> matcher = {},
                              std::unique_ptr<Drafter> more = {}) {
  std::vector<std::unique_ptr<Drafter>> drafters;
  drafters.push_back(std::make_unique<NgramDrafter>(speller()));
  drafters.push_back(std::make_unique<ForcedDrafter>());
  if (more) drafters.push_back(std::move(more));
  return {std::move(drafters), std::move(matcher), prompt.size()};
}

Text drafted(DrafterEnsemble& drafters, const Text& text, int count) {
  drafters.draft(text, {count, count, 1}, StepCosts());
  return {drafters.last_token_and_draft().begin() + 1, drafters.last_token_and_draft().end()};
}

Text looked_up(const Text& text, int count) {
  DrafterEnsemble drafters = guesser_after(text);
  return drafted(drafters, text, count);
}

struct Work {
  int steps = 0;
  int rows = 0;
};

// With a model that writes `reply`, on a CPU where a step of two rows takes 7% longer than one.
Work work_for(DrafterEnsemble drafters, Text text, const Text& reply) {
  Work work;
  StepCosts costs;
  for (auto next = reply.begin(); next != reply.end(); ++work.steps) {
    drafters.draft(text, {0, 32, 1}, costs);
    const auto draft = drafters.last_token_and_draft().subspan(
        1, choose_lengths({&drafters.chances(), 1}, costs, 0, 64)[0]);
    const int rows = 1 + int(draft.size());
    work.rows += rows;
    costs.record(1, rows, std::hypot(4.5, rows));
    const auto last = std::mismatch(draft.begin(), draft.end(), next, reply.end() - 1).second;
    text.insert(text.end(), next, last + 1);
    next = last + 1;
  }
  return work;
}

Text random_text(int size, int vocabulary, unsigned seed) {
  std::mt19937 random(seed);
  Text text(size);
  for (Token& token : text) token = Token(random() % vocabulary);
  return text;
}

TEST(Lookup, GuessesWhatFollowedTheLongestMatch) {
  EXPECT_THAT(looked_up({1, 2, 3, 7, 8, 9, 3, 5, 1, 2, 3}, 3), ElementsAre(7, 8, 9));
  EXPECT_THAT(looked_up({3, 7, 3, 5, 3}, 1), ElementsAre(5));
  EXPECT_THAT(looked_up({4, 5, 4}, 5), ElementsAre(5, 4, 5, 4, 5));
  EXPECT_THAT(looked_up({1, 2, 3}, 3), ElementsAre());
}

TEST(Lookup, FindsAPassageFarBackInALongText) {
  Text text = random_text(100'000, 5, 1);
  const Text start(text.begin(), text.begin() + 24);
  text.insert(text.end(), start.begin(), start.begin() + 20);
  EXPECT_EQ(looked_up(text, 4), Text(start.begin() + 20, start.end()));
}

TEST(DrafterEnsemble, AnEditedCopyTakesFewSteps) {
  const Text original = random_text(600, 40, 1);
  Text edited = original;
  for (size_t at = 30; at < edited.size(); at += 30) edited[at] = 99;
  const Work work = work_for(guesser_after(original), original, edited);
  EXPECT_LT(work.steps, 600 / 5);
  EXPECT_LT(work.rows, 600 * 3 / 2);
}

// The draft after a reply that has come this far, token by token.
std::string drafted_after(std::string_view source, std::string_view reply, int count) {
  Text text = speller().encode(source);
  DrafterEnsemble drafters = guesser_after(text);
  for (const Token token : speller().encode(reply)) {
    drafted(drafters, text, 1);
    text.push_back(token);
  }
  std::string draft;
  for (const Token token : drafted(drafters, text, count)) draft += speller().piece(token);
  return draft;
}

TEST(Lookup, MakesAnEarlierSubstitutionInWholeWordsWhateverTheirTokens) {
  const auto source = "when will my cat sleep in his_cat(cat) with bobcat or cats by a cat now";
  EXPECT_THAT(drafted_after(source, "when will my dog sleep", 50),
              ::testing::StartsWith(" in his_dog(dog) with bobcat or cats by a dog now"));
  EXPECT_THAT(drafted_after(source, "when will my dog sleep in his_cat(", 50),
              ::testing::StartsWith("cat) with bobcat"));
}

TEST(Lookup, AWordThatTheTokenizerRefusesIsNotSubstituted) {
  // The normalizer makes too much of a "c".
  const Tokenizer tokenizer = Tokenizer::from_json(
      R"({"model": {"type": "BPE", "vocab": {" ": 0, "a": 1, "b": 2, "c": 3}, "merges": []},
          "normalizer": {"type": "Replace", "pattern": {"String": "c"}, "content": ")" +
      std::string(2000, 'b') + R"("}})");
  ASSERT_THROW(tokenizer.encode("c"), Error);
  for (const Token written : {2, 3}) {
    const Text text = {0, 1, 0, 1, 0, written, 0};
    Substitutions substitutions(tokenizer);
    substitutions.learn(text, {1, 2}, {5, 6});
    EXPECT_EQ(substitutions.at(text, 3) != nullptr, written == 2);
  }
}

TEST(Lookup, GoesOnAfterAWordThatWasReplaced) {
  EXPECT_EQ(drafted_after("when will my kitten sleep", "when will my xq", 6), " sleep");
}

TEST(DrafterEnsemble, BacksOffWhenGuessesMiss) {
  const Text prompt = random_text(600, 40, 1);
  EXPECT_LT(work_for(guesser_after(prompt), prompt, random_text(1000, 40, 2)).rows, 1000 * 1.1);
}

TEST(DrafterEnsemble, SeldomAsksACostlyDrafterThatIsWrong) {
  struct Counter final : Drafter {
    explicit Counter(int& count) : calls(count) {}
    bool is_costly() const override { return true; }
    std::optional<DraftToken> propose(const DraftText& draft) override {
      ++calls;
      return DraftToken{draft.tokens.back() + 1, 0, 0.6};
    }
    int& calls;
  };
  int calls = 0;
  Text reply(500);
  std::iota(reply.begin(), reply.end(), 1);
  EXPECT_LT(work_for(guesser_after({0}, {}, std::make_unique<Counter>(calls)), {0}, reply).steps,
            100);
  std::ranges::reverse(reply);
  calls = 0;
  work_for(guesser_after({0}, {}, std::make_unique<Counter>(calls)), {0}, reply);
  EXPECT_LT(calls, 200);
}

TEST(DrafterEnsemble, GuessesWhatAGrammarForcesAndNothingThatItForbids) {
  const Tokenizer tokenizer = Tokenizer::from_gguf(vocabulary());
  const TokenTrie trie(tokenizer);
  Grammar grammar;
  grammar.start = add_gbnf(grammar, R"(root ::= "u" "abcbcu" [ab] "c")", tokenizer);
  DrafterEnsemble drafters = guesser_after({kU, kU, kC}, Matcher(grammar, trie));
  EXPECT_THAT(drafted(drafters, {kU, kU, kC, kU}, 9), ElementsAre(kAbc, kBc, kU));
  EXPECT_THAT(drafted(drafters, {kU, kU, kC, kU, kAb}, 9), ElementsAre(kC, kBc, kU));
}

}  // namespace
}  // namespace puna
