#include "api/library.h"
#include "support/tiny_vocabulary.h"

namespace puna {
namespace {

template <class... Args>
void expect_null_is_refused(puna_status (*function)(Args...)) {
  EXPECT_FAILS(function(Args{}...), PUNA_ERROR, "NULL");
}

template <class... Functions>
void expect_nulls_are_refused(Functions... functions) {
  (expect_null_is_refused(functions), ...);
}

TEST(Boundary, NullIsAnError) {
  expect_nulls_are_refused(
      puna_system_info, puna_model_load, puna_model_lock, puna_model_get_info, puna_model_metadata,
      puna_tokenize, puna_tokenize_into, puna_tokenize_batch, puna_detokenize, puna_token_get_info,
      puna_render_chat, puna_render_template, puna_adapter_load, puna_adapter_metadata,
      puna_model_estimate, puna_engine_create, puna_request_start, puna_request_next,
      puna_context_create, puna_context_set_threads, puna_context_set_adapters,
      puna_context_set_abort, puna_decode, puna_encode, puna_get_results, puna_get_pooled,
      puna_sequence_remove, puna_sequence_copy, puna_sequence_shift, puna_sequence_keep,
      puna_sequence_get_info, puna_context_get_info, puna_state_save, puna_state_restore,
      puna_state_save_file, puna_state_restore_file, puna_grammar_create, puna_grammar_clone,
      puna_grammar_mask, puna_grammar_accept, puna_grammar_accept_text, puna_sampler_clone,
      puna_sampler_create, puna_sampler_add, puna_sampler_add_biases, puna_sampler_add_grammar,
      puna_sampler_add_custom, puna_sampler_start, puna_sample, puna_sampler_apply,
      puna_sampler_accept);
  puna_buffer_free(nullptr);
  puna_request_cancel(nullptr);
}

TEST_F(Library, AStructMayBeLargerButNotSmaller) {
  struct {
    puna_context_options known;
    int64_t later;
  } options{};
  puna_context* made = nullptr;
  EXPECT_FAILS(puna_context_create(model.get(), &options.known, &made), PUNA_ERROR, "a size of 0");
  options = {{sizeof options}, 1};
  EXPECT_FAILS(puna_context_create(model.get(), &options.known, &made), PUNA_ERROR,
               "does not have");
  options = {{.size = sizeof options, .threads = -1}};
  EXPECT_FAILS(puna_context_create(model.get(), &options.known, &made), PUNA_ERROR,
               "threads is -1");
  options.known.threads = 1;
  EXPECT_OK(puna_context_create(model.get(), &options.known, &made));
  puna_context_free(made);
  puna_model_info info{sizeof info - 1};
  EXPECT_FAILS(puna_model_get_info(model.get(), &info), PUNA_ERROR, "size");
}

TEST_F(Library, CallbacksMayStopThrowReenterAndFree) {
  add(context, {kA});
  const std::string before = save(context);
  const auto ask = [&](puna_abort_callback* callback) {
    EXPECT_OK(puna_context_set_abort(context.get(), callback, &context));
    return try_to_add(context, {kB});
  };
  EXPECT_EQ(ask([](void* /*data*/) { return 1; }), PUNA_CANCELLED);
  EXPECT_FAILS(ask([](void* /*data*/) -> int { throw std::runtime_error("mine"); }),
               PUNA_CALLBACK_THREW, "mine");
  EXPECT_EQ(ask([](void* /*data*/) -> int { throw 1; }), PUNA_CALLBACK_THREW);
  EXPECT_TRUE(save(context) == before);
  EXPECT_OK(ask([](void* data) {
    return puna_sequence_keep(static_cast<Owned<puna_context>*>(data)->get(), PUNA_ALL) - PUNA_BUSY;
  }));
  model.reset();
  EXPECT_OK(ask([](void* data) {
    static_cast<Owned<puna_context>*>(data)->reset();
    return 0;
  }));

  puna_model* made = nullptr;
  const puna_model_options options{
      .size = sizeof options,
      .progress = [](void*, const char*, double) -> int { throw std::bad_cast(); }};
  EXPECT_EQ(puna_model_load(path.c_str(), &options, &made), PUNA_CALLBACK_THREW);
  EXPECT_EQ(made, nullptr);
}

TEST_F(Library, WarningsGoToTheLog) {
  std::string lines;
  puna_set_log(
      [](void* data, int level, const char* line) {
        if (level == PUNA_LOG_WARNING) *static_cast<std::string*>(data) += line;
        throw 1;
      },
      &lines);
  const puna_context_options embeds{.size = sizeof embeds, .output = PUNA_OUTPUT_EMBEDDINGS};
  puna_engine* engine = nullptr;
  EXPECT_OK(puna_engine_create(model.get(), &embeds, nullptr, &engine));
  puna_engine_free(engine);
  puna_set_log(nullptr, nullptr);
  EXPECT_THAT(lines, HasSubstr("names no pooling"));
}

TEST_F(Library, AFailedAllocationWhileLoadingIsAnError) {
  fail_each_allocation(
      [&] {
        puna_model* loaded = nullptr;
        puna_context* made = nullptr;
        puna_status status = puna_model_load(path.c_str(), nullptr, &loaded);
        if (status == PUNA_OK) status = puna_context_create(loaded, nullptr, &made);
        puna_model_free(loaded);
        puna_context_free(made);
        return status;
      },
      [] {}, 256);
}

TEST_F(Library, AModelWithoutWeightsTellsOfItself) {
  model = load(path, {.weights = PUNA_WEIGHTS_NONE});
  puna_model_info info{sizeof info};
  EXPECT_OK(puna_model_get_info(model.get(), &info));
  EXPECT_STREQ(info.architecture, "llama");
  EXPECT_EQ(info.traits,
            PUNA_MODEL_GENERATES | PUNA_MODEL_ATTENDS | PUNA_MODEL_SHIFTS | PUNA_MODEL_ADDS_BOS);
  EXPECT_THAT((Tokens{info.vocabulary, info.layers, info.bos, info.infill_pad}),
              ElementsAre(12, 2, kBos, -1));
  puna_buffer out{};
  EXPECT_OK(puna_model_metadata(model.get(), "llama.context_length", &out));
  EXPECT_EQ(take(out), "1000");
  puna_memory memory{sizeof memory};
  EXPECT_OK(puna_model_estimate(model.get(), nullptr, &memory));
  EXPECT_EQ(memory.weights, 2 * (2 * 7 * 64 * 64 + 12 * 64));
  EXPECT_EQ(memory.cache, 1024 * 2 * 2 * 64 * 2);
  puna_context* made = nullptr;
  EXPECT_FAILS(puna_context_create(model.get(), nullptr, &made), PUNA_ERROR, "without its weights");
  const puna_model_options on_gpu{.size = sizeof on_gpu, .devices = "cuda:999"};
  puna_model* other = nullptr;
  EXPECT_FAILS(puna_model_load(path.c_str(), &on_gpu, &other), PUNA_ERROR, "a GPU was asked for");
}

TEST_F(Library, AMessageCannotSpellAControlToken) {
  const char* chat = R"({"messages": [{"role": "user", "content": "ab<m>"}]})";
  puna_buffer text{};
  puna_buffer tokens{};
  EXPECT_OK(puna_render_chat(model.get(), chat, &text, &tokens));
  EXPECT_EQ(take(text), "<s>ab<m><m>");
  const auto* ids = static_cast<puna_token*>(tokens.data);
  EXPECT_EQ(std::count(ids, ids + tokens.size / sizeof *ids, kMark), 1);
  puna_buffer_free(&tokens);
  EXPECT_OK(puna_render_template("chatml", chat, &text));
  EXPECT_EQ(take(text), "<|im_start|>user\nab<m><|im_end|>\n<|im_start|>assistant\n");
  EXPECT_OK(puna_tokenize(model.get(), "ab<m>", 5, PUNA_SPECIAL | PUNA_NO_ENDS, &tokens));
  ids = static_cast<puna_token*>(tokens.data);
  EXPECT_THAT(Tokens(ids, ids + tokens.size / sizeof *ids), ElementsAre(kAb, kMark));
  puna_buffer_free(&tokens);
  Tokens room = {-1, -1};
  EXPECT_EQ(puna_tokenize_into(model.get(), "ab<m>", 5, PUNA_SPECIAL, room.data(), 1), 3);
  EXPECT_THAT(room, ElementsAre(kBos, -1));
  EXPECT_FAILS(puna_tokenize_into(model.get(), "a", -1, 0, nullptr, 0), PUNA_ERROR, "size is -1");
  std::array<size_t, 2> sizes = {2, SIZE_MAX};
  std::array<size_t, 2> counts{};
  EXPECT_FAILS(puna_tokenize_batch(model.get(), "ab", sizes.data(), 2, 0, counts.data(), &tokens),
               PUNA_ERROR, "over the limit");
  const puna_token beyond = 12;
  EXPECT_FAILS(puna_detokenize(model.get(), &beyond, 1, 0, &text), PUNA_ERROR, "12");
}

TEST_F(Library, QuantizingWritesAModelOrNothing) {
  const Path output = folder.path() / "small.gguf";
  puna_quantize_options options{.size = sizeof options,
                                .type = "Q8_0",
                                .fast = 1,
                                .progress = [](void*, const char*, double) { return 1; }};
  EXPECT_EQ(puna_quantize(path.c_str(), output.c_str(), &options, nullptr), PUNA_CANCELLED);
  EXPECT_FALSE(exists(output));
  options.progress = nullptr;
  EXPECT_FAILS(puna_quantize(path.c_str(), path.c_str(), &options, nullptr), PUNA_ERROR,
               "the model itself");
  puna_buffer report{};
  EXPECT_OK(puna_quantize(path.c_str(), output.c_str(), &options, &report));
  EXPECT_THAT(take(report), HasSubstr(fmt::format(R"("bytes":{},)", file_size(output))));
  EXPECT_LT(file_size(output), file_size(path) * 6 / 10);
  EXPECT_THAT(add(context_of(load(output)), {kA}),
              ::testing::Pointwise(::testing::FloatNear(0.1), alone({kA})));
}

}  // namespace
}  // namespace puna
