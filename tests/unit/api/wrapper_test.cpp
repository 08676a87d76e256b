// It includes no header from src, whose names are in namespace puna too.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <puna.hpp>

#include "api/model_files.h"

namespace {

using namespace puna;
using namespace std::chrono_literals;
using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Property;
using ::testing::Throws;

// As in support/tiny_vocabulary.h.
enum : Token { kBos = 1, kEnd, kA, kB, kC, kAb, kBc, kAbc, kMark = 11 };

// It is no std::exception.
struct Own {
  int number;
};

auto fails(puna_status status, const std::string& words) {
  return Throws<Error>(
      AllOf(Property(&Error::status, status), Property(&Error::what, HasSubstr(words))));
}
auto throws_own(int number) { return Throws<Own>(::testing::Field(&Own::number, number)); }

std::vector<float> copied(View<float> values) { return {values.begin(), values.end()}; }

class Wrapper : public ::testing::Test {
 protected:
  std::vector<float> alone(const Tokens& tokens) const {
    return copied(Context(model, one_thread).append(tokens)[0]);
  }

  ContextOptions one_thread = puna_context_options{.threads = 1};
  Model model{model_files::model()};
  Context context{model, one_thread};
};

TEST_F(Wrapper, DescribesAModelAndItsText) {
  EXPECT_THAT(system_info(), HasSubstr(std::string(version())));
  EXPECT_STREQ(model.info().architecture, "llama");
  EXPECT_EQ(model.metadata("llama.block_count"), "2");
  EXPECT_THAT(model.metadata(), HasSubstr("\"llama.block_count\""));
  EXPECT_GT(model.estimate().cache, model.estimate(puna_context_options{.context_size = 8}).cache);
  EXPECT_THAT(model.tokenize("abca"), ElementsAre(kBos, kAbc, kA));
  EXPECT_THAT(model.tokenize({}, PUNA_NO_ENDS), ElementsAre());
  EXPECT_THAT(model.tokenize_batch({"ab", "", "abca"}, PUNA_NO_ENDS),
              ElementsAre(Tokens{kAb}, Tokens{}, Tokens{kAbc, kA}));
  EXPECT_THAT(model.tokenize_batch({}), ElementsAre());
  EXPECT_EQ(model.detokenize({kAb, kMark}, PUNA_SPECIAL), "ab<m>");
  EXPECT_EQ(model.piece(kBc), "bc");
  EXPECT_TRUE(model.token_info(kEnd).ends_reply);

  const char* chat = R"({"messages": [{"role": "user", "content": "ab"}]})";
  EXPECT_EQ(model.render_chat(chat).text, "<s>ab<m>");
  EXPECT_THAT(model.render_chat(chat).tokens, ElementsAre(kBos, kAb, kMark));
  EXPECT_EQ(render_template("({{ messages[0].content }})", chat), "(ab)");
}

TEST_F(Wrapper, FailuresCarryTheirStatus) {
  EXPECT_THAT([] { Model("no-such.gguf"); }, fails(PUNA_ERROR, "no-such.gguf"));
  EXPECT_THAT([&] { context.append(Tokens(1001, kA)); }, fails(PUNA_NO_ROOM, "1000"));
  EXPECT_THAT([&] { context.append({kA})[1]; }, fails(PUNA_ERROR, "no row 1"));
  EXPECT_THAT([&] { model.metadata(std::string_view("a\0b", 3)); }, fails(PUNA_ERROR, "zero byte"));
}

TEST_F(Wrapper, ABatchsListsMustFitItsRows) {
  const auto refused = [&](const Batch& batch, const char* words) {
    EXPECT_THAT([&] { context.decode(batch); }, fails(PUNA_ERROR, words));
  };
  refused({.tokens = {kA, kB}, .positions = {0}}, "positions has 1 entries, not 2");
  refused({.tokens = {kA, kB}, .sequences = {{0, 1}}}, "sequences has 1 entries, not 2");
  refused({.tokens = {kA, kB}, .wanted = {1}}, "wanted has 1");
  refused({.tokens = {kA, kB}, .types = {0}}, "types has 1");
  refused({.embeddings = std::vector<float>(65)}, "embeddings has 65 entries, not 64");
  refused({.tokens = {kA}, .sequences = {{}}}, "sequence");
}

TEST_F(Wrapper, ObjectsMoveAndEndInAnyOrder) {
  const std::vector<float> expected = alone({kA, kB});
  context.append({kA});
  Context other(model, one_thread);
  other = std::move(context);
  { const Model gone = std::move(model); }
  EXPECT_EQ(copied(other.append({kB})[0]), expected);
  EXPECT_THAT([&] { context.append({kB}); }, fails(PUNA_ERROR, "context is NULL"));
  EXPECT_THAT([&] { Sampler(model, 1); }, fails(PUNA_ERROR, "model is NULL"));
}

TEST_F(Wrapper, AStreamIsTheWholeReplyAndWhatTheStepsGive) {
  Sampler sampler(model, 5);
  sampler.add_biases({{kEnd, -INFINITY}});
  sampler.add(R"({"temperature": 3})");
  Tokens next = model.tokenize("abc"), reply;
  sampler.start(next);
  for (int i = 0; i < 30; ++i) {
    next = {sampler.sample(context.append(next)[0])};
    reply.push_back(next[0]);
  }

  const Engine engine(model, one_thread);
  const std::string fields = R"({"seed": 5, "max_tokens": 30, "temperature": 3, "top_k": 0,
                                 "top_p": 1, "min_p": 0, "ignore_eos": true, "stream": )";
  std::string streamed;
  for (const Event& event : engine.generate("abc", fields + "true}")) streamed += event.text;
  EXPECT_GT(streamed.size(), 10);
  EXPECT_EQ(streamed, model.detokenize(reply));
  EXPECT_EQ(engine.generate("abc", fields + "false}").text(), streamed);
  EXPECT_EQ(engine.chat("ab", fields + "true}").text(),
            engine.generate(nullptr, fields + R"(true, "prompt": [1, 6, 11]})").text());
  EXPECT_THAT(engine.chat("ab", fields + "false}").json(), HasSubstr("\"completion_tokens\":30"));
  EXPECT_THAT([&] { engine.chat("a", R"({"colour": 1})").text(); }, fails(PUNA_ERROR, "colour"));
}

TEST_F(Wrapper, ARequestCanBePolledOrCancelled) {
  const Engine engine(model, one_thread);
  Request polled = engine.generate("a", R"({"max_tokens": 3})");
  int events = 0;
  while (!polled.has_ended()) events += polled.next(1ms) ? 1 : 0;
  EXPECT_EQ(events, 1);

  Request cancelled = engine.generate("a", R"({"stream": true, "ignore_eos": true})");
  cancelled.cancel();
  EXPECT_THAT([&] { cancelled.text(); }, fails(PUNA_CANCELLED, "cancelled"));
}

TEST_F(Wrapper, EmbeddingsAreTheSameAtBothLevels) {
  one_thread.pooling = "mean";
  const auto rows =
      Engine(model, one_thread).embed({"ab", "ca"}, R"({"embd_normalize": -1})").values();
  Context reader(model, one_thread);
  reader.append(model.tokenize("ca"), 4);
  ASSERT_EQ(rows.size(), 2);
  EXPECT_EQ(rows[1], reader.pooled(4));
  EXPECT_NE(rows[0], rows[1]);
  EXPECT_THAT([&] { Engine(model, one_thread).rerank("a", {"b"}).values(); },
              fails(PUNA_ERROR, "rank"));
  EXPECT_THAT([&] { reader.encode({.tokens = {kA}}); }, Throws<Error>());
}

TEST_F(Wrapper, SequencesShareRowsAndAreEdited) {
  const Results results = context.decode(
      {.tokens = {kA, kB, kC}, .sequences = {{0, 1}, {0}, {1}}, .wanted = {0, 1, 1}});
  EXPECT_EQ(Tokens(results.batch_rows.begin(), results.batch_rows.end()), (Tokens{1, 2}));
  EXPECT_EQ(copied(results[0]), alone({kA, kB}));
  EXPECT_EQ(copied(results[1]), alone({kA, kC}));

  context.copy(1, 2);
  context.remove(2, 1);
  EXPECT_EQ(copied(context.append({kAb}, 2)[0]), alone({kA, kAb}));
  context.shift(2, 1, INT32_MAX, 5);
  EXPECT_THAT(context.sequence(2).tokens, ElementsAre(kA, kAb));
  EXPECT_THAT(context.sequence(2).positions, ElementsAre(0, 6));
  context.keep(2);
  context.set_threads(2);
  EXPECT_EQ(context.info().sequence_count, 1);
  EXPECT_EQ(context.info().threads, 2);
  EXPECT_EQ(context.decode({.embeddings = std::vector<float>(128, 1), .wanted = {1, 1}}).rows, 2);
}

TEST_F(Wrapper, StateComesBack) {
  context.append({0, kB});
  context.save_file(model_files::folder() / "state", 0, "a note");
  Context other(model, one_thread);
  other.restore(context.save());
  EXPECT_EQ(other.restore_file(model_files::folder() / "state", 3), "a note");
  for (const int sequence : {0, 3})
    EXPECT_EQ(copied(other.append({kC}, sequence)[0]), alone({0, kB, kC}));
}

TEST_F(Wrapper, AdaptersApplyAtTheirScale) {
  const Adapter adapter(model, model_files::adapter());
  EXPECT_EQ(adapter.metadata("adapter.type"), "\"lora\"");
  context.set_adapters({{adapter}});
  EXPECT_NE(copied(context.append({kA})[0]), alone({kA}));
  context.set_adapters({{adapter, 0}});
  EXPECT_EQ(copied(context.append({kA}, 1)[0]), alone({kA}));
}

TEST_F(Wrapper, GrammarsConstrainAChain) {
  Grammar grammar(model, PUNA_REGEX, "ac");
  Grammar later = grammar.clone();
  later.accept_text("a");
  EXPECT_EQ(later.mask()[0], 1U << kC);
  later.accept(kC);
  EXPECT_NE(later.mask()[0] & 1U << kEnd, 0);

  Sampler sampler(model, 1);
  sampler.add_grammar(grammar);
  Candidates candidates = {{kA, 0}, {kC, 9}};
  EXPECT_EQ(sampler.draw(candidates), kA);
  sampler.accept(kA);
  EXPECT_EQ(sampler.sample(std::vector<float>(12)), kC);
}

TEST_F(Wrapper, ACustomSamplerLastsAsLongAsAnyClone) {
  std::optional<Sampler> first(std::in_place, 1);
  first->add_custom([offset = Tokens{1}](Candidates& candidates, View<Token> history) {
    std::erase_if(candidates, [&](auto one) { return one.token != history[0] + offset[0]; });
  });
  Sampler clone = first->clone();
  first.reset();
  clone.start({2});
  Candidates candidates = {{1, 5}, {3, 0}};
  clone.apply(candidates);
  ASSERT_EQ(candidates.size(), 1);
  EXPECT_EQ(candidates[0].token, 3);

  clone.add_custom([](Candidates& all, View<Token> /*history*/) { all.resize(1000); });
  EXPECT_THAT([&] { clone.apply(candidates); }, fails(PUNA_ERROR, "raised the count"));
  EXPECT_THAT([&] { clone.add_custom({}); }, fails(PUNA_ERROR, "callback is NULL"));
}

TEST_F(Wrapper, WhatACallbackThrowsComesOutAsItself) {
  const Progress progress = [](std::string_view /*stage*/, double /*fraction*/) { throw Own{1}; };
  EXPECT_THAT([&] { Model(model_files::model(), {}, progress); }, throws_own(1));
  const auto output = model_files::folder() / "small.gguf";
  const puna_quantize_options fast{.type = "Q8_0", .fast = 1, .threads = 2};
  EXPECT_THAT([&] { quantize(model_files::model(), output, fast, progress); }, throws_own(1));
  EXPECT_FALSE(exists(output));
  EXPECT_THAT(quantize(model_files::model(), output, fast), HasSubstr("bits_per_weight"));

  Sampler sampler(1);
  sampler.add_custom([](Candidates& /*all*/, View<Token> /*history*/) { throw Own{2}; });
  EXPECT_THAT([&] { sampler.sample({0.F, 1.F}); }, throws_own(2));

  context.set_threads(2);
  context.set_abort([]() -> bool { throw Own{3}; });
  EXPECT_THAT([&] { context.append({kA}); }, throws_own(3));
  context.set_abort([] { return true; });
  EXPECT_THAT([&] { context.append({kA}); }, fails(PUNA_CANCELLED, "cancelled"));
  context.set_abort({});
  EXPECT_EQ(copied(context.append({kB})[0]), alone({kB}));
}

TEST_F(Wrapper, ACallbackCannotReplaceItself) {
  context.set_abort([this, answers = std::vector{false}] {
    EXPECT_THAT([&] { context.set_abort({}); }, fails(PUNA_BUSY, "another call"));
    return bool(answers[0]);
  });
  EXPECT_EQ(copied(context.append({kB})[0]), alone({kB}));
}

TEST_F(Wrapper, TheLogGoesToAFunction) {
  std::vector<std::string> lines;
  set_log([&](int32_t /*level*/, std::string_view line) { lines.emplace_back(line); });
  { const Engine engine(model, one_thread); }
  EXPECT_THAT(lines, Contains(HasSubstr(model_files::model().filename())));
  set_log([](int32_t /*level*/, std::string_view /*line*/) { throw Own{4}; });
  EXPECT_THAT([&] { Engine(model, one_thread); }, throws_own(4));
  set_log({});
  EXPECT_THAT([&] { model.piece(12); }, fails(PUNA_ERROR, "12"));
}

}  // namespace
