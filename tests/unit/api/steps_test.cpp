#include <random>

#include "api/library.h"

namespace puna {
namespace {

using ::testing::FloatNear;
using ::testing::Pointwise;

uint64_t cache_bytes(puna_context* context) {
  puna_context_info info{sizeof info};
  EXPECT_OK(puna_context_get_info(context, &info));
  return info.cache_bytes;
}

TEST_F(Library, RowsOfSeveralSequencesGiveWhatEachWouldAlone) {
  std::mt19937 random(1);
  std::array<Tokens, 3> texts;
  for (int round = 0; round < 4; ++round) {
    const Tokens tokens = random_tokens(40, round);
    std::vector<int> counts;
    std::vector<int> sequences;
    std::vector<uint8_t> wanted;
    Floats expected;
    for (const puna_token token : tokens) {
      counts.push_back(round == 0 && counts.size() < 20 ? 3 : int(1 + random() % 3));
      const int first = int(random() % 3);
      for (int i = 0; i < counts.back(); ++i)
        texts[sequences.emplace_back((first + i) % 3)].push_back(token);
      if (wanted.emplace_back(random() % 5 == 0) != 0)
        std::ranges::copy(alone(texts[first]), std::back_inserter(expected));
    }
    const puna_batch batch{sizeof batch, tokens.size(), tokens.data(),    nullptr,
                           nullptr,      counts.data(), sequences.data(), wanted.data()};
    EXPECT_OK(puna_decode(context.get(), &batch));
    EXPECT_EQ(results(context), expected);
  }
}

TEST_F(Library, APromptOfSeveralSequencesIsHeldOnce) {
  const Tokens tokens = random_tokens(100);
  add(context, tokens, 7);
  const uint64_t for_one = cache_bytes(context.get());
  EXPECT_OK(puna_sequence_keep(context.get(), PUNA_ALL));
  const std::vector<int> counts(100, 2);
  std::vector<int> sequences;
  for (int i = 0; i < 200; ++i) sequences.push_back(i % 2);
  const puna_batch batch{sizeof batch, 100,           tokens.data(),   nullptr,
                         nullptr,      counts.data(), sequences.data()};
  EXPECT_OK(puna_decode(context.get(), &batch));
  EXPECT_EQ(cache_bytes(context.get()), for_one);
  const std::string state = save(context);
  EXPECT_LT(state.size(), for_one * 3 / 2);
  EXPECT_EQ(add(context, {5}, 1), alone(tokens + Tokens{5}));
}

TEST_F(Library, CopiesAndCutsAreExact) {
  const Tokens start = random_tokens(70);
  add(context, start + random_tokens(30, 2));
  EXPECT_OK(puna_sequence_copy(context.get(), 0, 4, 0, 70));
  EXPECT_EQ(add(context, {4, 5}, 4), alone(start + Tokens{4, 5}));
  EXPECT_OK(puna_sequence_remove(context.get(), PUNA_ALL, 70, INT32_MAX));
  EXPECT_EQ(add(context, {6}), alone(start + Tokens{6}));
  EXPECT_OK(puna_sequence_keep(context.get(), 4));
  EXPECT_EQ(add(context, {6}), alone({6}));
  puna_sequence_info info{sizeof info};
  EXPECT_OK(puna_sequence_get_info(context.get(), 4, &info));
  EXPECT_EQ(Tokens(info.tokens, info.tokens + info.count), start);
}

TEST_F(Library, AGapThatIsClosedLeavesTheShorterText) {
  const auto flat = load(write_model(folder, 1));
  const Tokens kept = random_tokens(10, 1);
  const Tokens later = random_tokens(90, 3);
  const Floats expected = add(context_of(flat), kept + later + Tokens{5});
  const auto edited = context_of(flat);
  add(edited, kept + random_tokens(75, 2) + later);
  EXPECT_OK(puna_sequence_remove(edited.get(), 0, 10, 85));
  EXPECT_OK(puna_sequence_copy(edited.get(), 0, 1, 0, INT32_MAX));
  EXPECT_FAILS(puna_sequence_shift(edited.get(), 0, 85, INT32_MAX, -76), PUNA_ERROR,
               "remove those first");
  EXPECT_OK(puna_sequence_shift(edited.get(), 0, 85, INT32_MAX, -75));
  EXPECT_THAT(add(edited, {5}), Pointwise(FloatNear(2e-3), expected));
  EXPECT_THAT(add(edited, {5}, 1), ::testing::Not(Pointwise(FloatNear(1e-2), expected)));
}

TEST_F(Library, ABadBatchChangesNothing) {
  const auto small = context_of(model, {.context_size = 20});
  const Floats logits = add(small, random_tokens(10));
  const std::string before = save(small);
  EXPECT_FAILS(try_to_add(small, {3, 12}), PUNA_ERROR, "outside the model's vocabulary");
  EXPECT_FAILS(try_to_add(small, {3, -1}, 1), PUNA_ERROR, "outside the model's vocabulary");
  EXPECT_FAILS(try_to_add(small, {3}, -2), PUNA_ERROR, "sequence -2");
  EXPECT_FAILS(try_to_add(small, {}), PUNA_ERROR, "0 rows");
  EXPECT_FAILS(try_to_add(small, random_tokens(11)), PUNA_NO_ROOM, "context of 20");
  const int numbers[] = {3};
  const puna_batch misplaced{
      .size = sizeof misplaced, .rows = 1, .tokens = numbers, .positions = numbers};
  EXPECT_FAILS(puna_decode(small.get(), &misplaced), PUNA_ERROR, "the next in sequence 0 is 10");
  EXPECT_FAILS(puna_encode(small.get(), &misplaced), PUNA_ERROR, "no encoder");
  EXPECT_TRUE(save(small) == before);
  EXPECT_EQ(results(small), logits);
}

TEST_F(Library, EmbeddingsStandInForTokens) {
  const Floats rows(size_t{2} * 64, 0.5F);
  const puna_batch batch{.size = sizeof batch, .rows = 2, .embeddings = rows.data()};
  EXPECT_OK(puna_decode(context.get(), &batch));
  const auto other = context_of(model);
  const std::string state = save(context);
  EXPECT_OK(puna_state_restore(other.get(), PUNA_ALL, state.data(), state.size(), nullptr));
  EXPECT_EQ(add(other, {4}), add(context, {4}));
  EXPECT_NE(results(other), alone({4}));
}

TEST_F(Library, PooledRowsAreTheirMean) {
  const auto embedder = context_of(model, {.pooling = "mean"});
  const Floats rows = add(embedder, {3, 4}, 2);
  ASSERT_EQ(rows.size(), 128);
  puna_buffer pooled{};
  EXPECT_OK(puna_get_pooled(embedder.get(), 2, &pooled));
  for (int i = 0; i < 64; ++i)
    EXPECT_FLOAT_EQ(static_cast<float*>(pooled.data)[i], (rows[i] + rows[64 + i]) / 2);
  puna_buffer_free(&pooled);
  add(embedder, {5}, 2);
  EXPECT_FAILS(puna_get_pooled(embedder.get(), 2, &pooled), PUNA_ERROR, "needs all its rows");
}

TEST_F(Library, StateIsRestoredWholeOrNotAtAll) {
  const Tokens text = random_tokens(70);
  add(context, text, 3);
  const Path file = folder.path() / "state";
  EXPECT_OK(puna_state_save_file(context.get(), 3, file.c_str(), "hello", 5));
  const auto other = context_of(load(path, {.weights = PUNA_WEIGHTS_MAPPED}));
  puna_buffer note{};
  EXPECT_OK(puna_state_restore_file(other.get(), 1, file.c_str(), &note));
  EXPECT_EQ(take(note), "hello");

  const std::string state = save(context, 3);
  const auto restore = [](const Owned<puna_context>& to, const std::string& bytes,
                          int sequence = 1) {
    return puna_state_restore(to.get(), sequence, bytes.data(), bytes.size(), nullptr);
  };
  EXPECT_FAILS(restore(other, state.substr(0, state.size() - 1)), PUNA_ERROR, "should have");
  EXPECT_FAILS(restore(other, state, PUNA_ALL), PUNA_ERROR, "one sequence");
  for (size_t at = 0; at < state.size(); at += at < 100 ? 1 : 997) {
    std::string changed = state;
    changed[at] ^= 1;
    EXPECT_EQ(restore(other, changed), PUNA_ERROR) << at;
  }
  EXPECT_EQ(add(other, {5}, 1), alone(text + Tokens{5}));

  std::string weights = read_text(path);
  weights[weights.size() - 2] ^= 1;
  EXPECT_FAILS(restore(context_of(load(folder.write("other.gguf", weights))), state), PUNA_ERROR,
               "other weights");
  EXPECT_FAILS(
      restore(context_of(load(path, {.overrides = R"({"llama.rope.freq_base": 5e3})"})), state),
      PUNA_ERROR, "overrides");
  EXPECT_FAILS(restore(context_of(model, {.key_type = "bf16"}), state), PUNA_ERROR, "cache types");
  EXPECT_FAILS(restore(context_of(model, {.context_size = 69}), state), PUNA_NO_ROOM, "70 tokens");
  EXPECT_FAILS(puna_state_save_file(context.get(), 3, path.c_str(), nullptr, 0), PUNA_ERROR,
               "the model itself");
}

TEST_F(Library, AModelStaysItselfInAnotherDirectory) {
  const Path before = std::filesystem::current_path();
  std::filesystem::current_path(folder.path());
  context = context_of(load(path.filename()));
  std::filesystem::current_path(before);
  EXPECT_FAILS(puna_state_save_file(context.get(), 0, path.c_str(), nullptr, 0), PUNA_ERROR,
               "the model itself");
}

// The adapter changes only the last layer's feed-forward part, and so no key.
TEST_F(Library, AdaptersAndThreadsChangeOverAKeptCache) {
  puna_adapter* adapter = nullptr;
  EXPECT_OK(puna_adapter_load(model.get(), write_adapter(folder).c_str(), &adapter));
  const float scale = 3;
  const Floats adapted =
      add(context_of(model, {.adapters = &adapter, .adapter_scales = &scale, .adapter_count = 1}),
          {3, 4, 5});
  EXPECT_NE(adapted, alone({3, 4, 5}));
  add(context, {3, 4});
  const std::string plain = save(context);
  EXPECT_OK(puna_context_set_adapters(context.get(), &adapter, &scale, 1));
  EXPECT_FAILS(puna_context_set_adapters(context_of(load(path)).get(), &adapter, nullptr, 1),
               PUNA_ERROR, "another model");
  puna_adapter_free(adapter);
  EXPECT_OK(puna_context_set_threads(context.get(), 2));
  EXPECT_EQ(add(context, {5}), adapted);
  EXPECT_FAILS(puna_state_restore(context.get(), PUNA_ALL, plain.data(), plain.size(), nullptr),
               PUNA_ERROR, "adapters");
  EXPECT_OK(puna_context_set_adapters(context.get(), nullptr, nullptr, 0));
  EXPECT_OK(puna_state_restore(context.get(), PUNA_ALL, plain.data(), plain.size(), nullptr));
  EXPECT_EQ(add(context, {5}), alone({3, 4, 5}));
}

TEST_F(Library, AFailedAllocationLeavesTheCacheAsItWas) {
  const Tokens start = random_tokens(60);
  const Tokens more = random_tokens(10, 2);
  add(context, start);
  EXPECT_OK(puna_sequence_copy(context.get(), 0, 1, 0, INT32_MAX));
  const std::string first = save(context);
  const std::function<puna_status()> calls[] = {
      [&] { return try_to_add(context, more); },
      [&] { return try_to_add(context, more, 5); },
      [&] { return puna_sequence_copy(context.get(), 0, 2, 5, 66); },
      [&] { return puna_sequence_remove(context.get(), PUNA_ALL, 3, 9); },
      [&] { return puna_sequence_shift(context.get(), 0, 9, INT32_MAX, -6); },
      [&] {
        return puna_state_restore(context.get(), PUNA_ALL, first.data(), first.size(), nullptr);
      },
      [&] { return puna_context_set_threads(context.get(), 2); }};
  for (const auto& call : calls) {
    const std::string before = save(context, 0) + save(context, 1) + save(context, 5);
    fail_each_allocation(call, [&] {
      ASSERT_TRUE(save(context, 0) + save(context, 1) + save(context, 5) == before);
    });
  }
  EXPECT_EQ(add(context, more), alone(start + more));
  EXPECT_OK(puna_sequence_keep(context.get(), PUNA_ALL));
  EXPECT_EQ(cache_bytes(context.get()), 0);
}

}  // namespace
}  // namespace puna
