#include <future>

#include "api/library.h"
#include "support/tiny_vocabulary.h"

namespace puna {
namespace {

struct Answer {
  puna_status status = PUNA_OK;
  std::string text;
  std::string json;
  Floats values;
  int events = 0;
};

class Requests : public Library {
 protected:
  Owned<puna_engine> engine_of(puna_context_options sizes = {},
                               puna_engine_options options = {}) const {
    sizes.size = sizeof sizes;
    options.size = sizeof options;
    puna_engine* made = nullptr;
    EXPECT_OK(puna_engine_create(model.get(), &sizes, &options, &made));
    return {made, puna_engine_free};
  }

  Owned<puna_request> start(int kind, const char* text, const std::string& json) const {
    const puna_request_options options{sizeof options, json.c_str(), text};
    puna_request* made = nullptr;
    EXPECT_OK(puna_request_start(engine.get(), kind, &options, &made));
    return {made, puna_request_free};
  }

  static Answer finish(const Owned<puna_request>& request) {
    Answer answer;
    for (puna_event event{sizeof event};
         (answer.status = puna_request_next(request.get(), -1, &event)) == PUNA_OK;
         ++answer.events) {
      answer.text.append(event.text, event.text_size);
      answer.json = event.json;
      answer.values.assign(event.values, event.values + event.rows * event.width);
    }
    return answer;
  }

  static std::string fields(int seed, int count = 40, bool streams = false) {
    return fmt::format(
        R"({{"seed": {}, "max_tokens": {}, "stream": {}, "temperature": 1.5, "top_k": 6, "ignore_eos": true}})",
        seed, count, streams);
  }

  Owned<puna_engine> engine = engine_of();
};

TEST_F(Requests, StreamsFromManyThreadsAreTheWholeRepliesAlone) {
  std::vector<std::future<Answer>> streams;
  for (int seed = 0; seed < 6; ++seed) {
    streams.push_back(std::async(
        [this, seed] { return finish(start(seed % 2, "abc", fields(seed, 40, true))); }));
  }
  for (int seed = 0; seed < 6; ++seed) {
    const Answer streamed = streams[seed].get();
    const Answer whole = finish(start(seed % 2, "abc", fields(seed)));
    EXPECT_EQ(streamed.status, PUNA_END);
    EXPECT_GT(streamed.events, 1);
    EXPECT_EQ(whole.events, 1);
    EXPECT_GT(whole.text.size(), 10);
    EXPECT_EQ(streamed.text, whole.text);
  }
}

TEST_F(Requests, StepsAndAChainGiveTheSameReply) {
  puna_sampler* sampler = nullptr;
  EXPECT_OK(puna_sampler_create(model.get(), 7, &sampler));
  const puna_token banned = kEnd;
  const float never = -INFINITY;
  EXPECT_OK(puna_sampler_add_biases(sampler, &banned, &never, 1));
  EXPECT_OK(puna_sampler_add(sampler, R"({"temperature": 1.5, "top_k": 6})"));
  Tokens next = {kBos, kAbc};
  EXPECT_OK(puna_sampler_start(sampler, next.data(), next.size()));
  Tokens reply(40);
  for (puna_token& token : reply) {
    const Floats logits = add(context, next);
    EXPECT_OK(puna_sample(sampler, logits.data(), logits.size(), &token));
    next = {token};
  }
  puna_sampler_free(sampler);
  puna_buffer text{};
  EXPECT_OK(puna_detokenize(model.get(), reply.data(), reply.size(), 0, &text));
  const std::string expected = finish(start(PUNA_GENERATE, "abc", fields(7))).text;
  EXPECT_EQ(take(text), expected);
  const auto small = load(write_model(folder, 1));
  engine = engine_of({}, {.draft_model = small.get()});
  EXPECT_EQ(finish(start(PUNA_GENERATE, "abc", fields(7))).text, expected);
}

TEST_F(Requests, FailuresAndCancellingHaveTheirStatus) {
  EXPECT_FAILS(finish(start(PUNA_CHAT, "a", R"({"tempreature": 1})")).status, PUNA_ERROR,
               "tempreature");
  EXPECT_FAILS(finish(start(PUNA_EMBED, "a", "{}")).status, PUNA_ERROR, "not for embedding");
  EXPECT_FAILS(finish(start(PUNA_GENERATE, std::string(1000, 'u').c_str(), "{}")).status,
               PUNA_NO_ROOM, "1001 tokens");
  const auto request = start(PUNA_GENERATE, "a", fields(1, 900, true));
  puna_request_cancel(request.get());
  EXPECT_EQ(finish(request).status, PUNA_CANCELLED);
  const puna_request_options twice{sizeof twice, R"({"prompt": "a"})", "b"};
  puna_request* made = nullptr;
  EXPECT_FAILS(puna_request_start(engine.get(), PUNA_GENERATE, &twice, &made), PUNA_ERROR, "twice");
  const puna_request_options bytes{sizeof bytes, nullptr, "\xff"};
  EXPECT_FAILS(puna_request_start(engine.get(), PUNA_CHAT, &bytes, &made), PUNA_ERROR, "UTF-8");
}

TEST_F(Requests, AnEmbeddingIsThePooledRows) {
  engine = engine_of({.pooling = "last"});
  const Floats rows = add(context_of(model, {.output = PUNA_OUTPUT_EMBEDDINGS}), {kBos, kAbc});
  EXPECT_EQ(finish(start(PUNA_EMBED, "abc", R"({"embd_normalize": -1})")).values,
            Floats(rows.begin() + 64, rows.end()));
}

TEST_F(Requests, HandlesMayGoInAnyOrder) {
  const std::string expected = finish(start(PUNA_CHAT, "abc", fields(1))).text;
  const Floats logits = alone({kA});
  std::array order = {0, 1, 2, 3};
  do {
    model = load(path);
    engine = engine_of();
    context = context_of(model);
    Owned<puna_request> request = start(PUNA_CHAT, "abc", fields(1, 40, true));
    const std::function<void()> drops[] = {[&] { model.reset(); }, [&] { engine.reset(); },
                                           [&] { context.reset(); }, [&] { request.reset(); }};
    for (const int i : order) {
      if (i == order.back() && request) {
        EXPECT_EQ(finish(request).text, expected);
      }
      if (i == order.back() && context) {
        EXPECT_EQ(add(context, {kA}), logits);
      }
      drops[i]();
    }
  } while (std::ranges::next_permutation(order).found);
}

}  // namespace
}  // namespace puna
