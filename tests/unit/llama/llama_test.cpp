
#include "api/library.h"
#include "llama/llama_types.h"
// The types must come first.
#include "llama/llama_functions.h"
#include "support/tiny_vocabulary.h"

namespace puna {
namespace {

using ::testing::FloatNear;
using ::testing::Pointwise;

constexpr int kVocabulary = 12;

// Puna's own C interface gives the expected logits.
class Llama : public Library {
 protected:
  Llama() {
    llama_log_set([](ggml_log_level, const char* line,
                     void* all) { *static_cast<std::string*>(all) += line; },
                  &logged);
  }
  ~Llama() override { llama_log_set(nullptr, nullptr); }

  static Owned<llama_model> open(const Path& file,
                                 const llama_model_params& given = llama_model_default_params()) {
    return {llama_model_load_from_file(file.c_str(), given), llama_model_free};
  }
  Owned<llama_context> start() {
    params.n_threads = params.n_threads_batch = 1;
    return {llama_init_from_model(weights.get(), params), llama_free};
  }
  static int decode(const Owned<llama_context>& on, Tokens tokens) {
    return llama_decode(on.get(), llama_batch_get_one(tokens.data(), int(tokens.size())));
  }
  static int decode(const Owned<llama_context>& on, const Tokens& tokens, int position,
                    const std::vector<int>& sequences) {
    const Owned<llama_batch_ext> batch(llama_batch_ext_init(on.get()), llama_batch_ext_free);
    for (const int token : tokens) {
      const int row = llama_batch_ext_add_token(batch.get(), sequences[0], token);
      for (const int id : sequences) llama_batch_ext_add_seq(batch.get(), row, id);
      llama_batch_ext_set_pos(batch.get(), row, &position);
      llama_batch_ext_set_output_logits(batch.get(), row, true);
      ++position;
    }
    return llama_process(on.get(), kDecode, batch.get());
  }
  static Floats logits(const Owned<llama_context>& of, int row = -1) {
    const float* values = llama_get_logits_ith(of.get(), row);
    return values == nullptr ? Floats() : Floats(values, values + kVocabulary);
  }
  static Owned<llama_sampler> chain(std::initializer_list<llama_sampler*> steps) {
    Owned<llama_sampler> all(llama_sampler_chain_init({}), llama_sampler_free);
    for (llama_sampler* step : steps) llama_sampler_chain_add(all.get(), step);
    return all;
  }
  // The tokens that are still possible, in order. Their logits go in `left`.
  Tokens apply(const Owned<llama_sampler>& sampler, const Floats& given = Floats(kVocabulary)) {
    std::vector<llama_token_data> list;
    for (const float logit : given) list.push_back({int(list.size()), logit, 0});
    llama_token_data_array array{list.data(), list.size(), -1, false};
    llama_sampler_apply(sampler.get(), &array);
    chosen = array.selected < 0 ? -1 : array.data[array.selected].id;
    Tokens tokens;
    left.clear();
    for (const llama_token_data& one : std::span(array.data, array.size)) {
      if (one.logit == -INFINITY) continue;
      tokens.push_back(one.id);
      left.push_back(one.logit);
    }
    return tokens;
  }
  static void accept(const Owned<llama_sampler>& sampler, const Tokens& tokens) {
    for (const int token : tokens) llama_sampler_accept(sampler.get(), token);
  }

  std::string logged;
  Floats left;
  int chosen = -1;
  llama_context_params params = llama_context_default_params();
  Owned<llama_model> weights = open(path);
  const llama_vocab* vocab = llama_model_get_vocab(weights.get());
  const Tokens text = random_tokens(40);
};

template <class Result, class... Args>
void call_with_zeros(Result (*function)(Args...), auto*... others) {
  function(Args{}...);
  (call_with_zeros(others), ...);
}

TEST_F(Llama, NullsAreLoggedByName) {
  call_with_zeros(llama_model_load_from_file, llama_model_load_from_splits, llama_model_free,
                  llama_init_from_model, llama_free, llama_model_desc, llama_model_meta_val_str,
                  llama_model_quantize, llama_tokenize, llama_detokenize, llama_token_to_piece,
                  llama_vocab_get_text, llama_decode, llama_process, llama_batch_free,
                  llama_batch_ext_add_token, llama_batch_ext_add_embd, llama_get_logits_ith,
                  llama_memory_seq_add, llama_state_set_data, llama_state_seq_load_file,
                  llama_adapter_lora_init, llama_adapter_lora_free, llama_set_adapters_lora,
                  llama_sampler_sample, llama_sampler_apply, llama_sampler_chain_add,
                  llama_sampler_init_infill, llama_perf_sampler, llama_perf_context_reset,
                  llama_set_n_threads, llama_split_path, llama_opt_init);
  EXPECT_THAT(logged, AllOf(HasSubstr("llama_decode: the context is NULL\n"),
                            HasSubstr("llama_tokenize: the vocabulary is NULL\n"),
                            HasSubstr("llama_opt_init: not supported")));
}

TEST_F(Llama, TokenizesAndGivesPieces) {
  Tokens tokens(5);
  EXPECT_EQ(llama_tokenize(vocab, "<s>abca", 7, tokens.data(), 3, true, true), -4);
  EXPECT_EQ(llama_tokenize(vocab, "<s>abca", 7, tokens.data(), 5, true, true), 4);
  EXPECT_THAT(tokens, ElementsAre(kBos, kBos, kAbc, kA, 0));
  char buffer[16] = {};
  EXPECT_EQ(llama_token_to_piece(vocab, kAbc, buffer, 2, 0, false), -3);
  EXPECT_EQ(llama_token_to_piece(vocab, kBos, buffer, 9, 0, false), 0);
  EXPECT_EQ(llama_token_to_piece(vocab, kSpace, buffer, 9, 1, false), 0);
  EXPECT_EQ(llama_detokenize(vocab, tokens.data(), 4, buffer, 15, true, true), 7);
  EXPECT_STREQ(buffer, "<s>abca");
  EXPECT_STREQ(llama_vocab_get_text(vocab, kSpace), "\u2581");
  EXPECT_EQ(llama_vocab_get_attr(vocab, 0), kUnknownToken);
  EXPECT_TRUE(llama_vocab_is_control(vocab, kMark) && llama_vocab_is_eog(vocab, kEnd));
  EXPECT_EQ(llama_model_meta_val_str(weights.get(), "general.architecture", buffer, 4), 5);
  EXPECT_STREQ(buffer, "lla");
}

TEST_F(Llama, LoadsWithOverridesAndProgress) {
  llama_model_params given = llama_model_default_params();
  llama_model_kv_override overrides[2] = {{kFlag, "tokenizer.ggml.add_bos_token"}};
  given.kv_overrides = overrides;
  given.vocab_only = true;
  weights = open(path, given);
  EXPECT_FALSE(llama_vocab_get_add_bos(llama_model_get_vocab(weights.get())));
  EXPECT_EQ(decode(start(), text), -1);
  EXPECT_THAT(logged, HasSubstr("without its weights"));
  given.progress_callback = [](float, void*) { return false; };
  EXPECT_EQ(open(path, given), nullptr);
}

TEST_F(Llama, AppliesChatTemplates) {
  const llama_chat_message chat[] = {{"user", "ab"}};
  char buffer[99] = {};
  EXPECT_EQ(llama_chat_apply_template(nullptr, chat, 1, true, buffer, 3), 52);
  EXPECT_STREQ(buffer, "<|i");
  std::vector<const char*> names(llama_chat_builtin_templates(nullptr, 0));
  llama_chat_builtin_templates(names.data(), names.size());
  EXPECT_GT(names.size(), 30);
  for (const char* name : names)
    EXPECT_GT(llama_chat_apply_template(name, chat, 1, true, nullptr, 0), 2) << name;

  const char* source = "{{ bos_token + messages[0].content + eos_token }}";
  EXPECT_EQ(llama_chat_apply_template(source, chat, 1, true, buffer, 99), -1);
  llama_model_kv_override overrides[2] = {{kText, "tokenizer.chat_template"}};
  std::strcpy(overrides[0].val_str, source);
  weights = open(path, {.kv_overrides = overrides});
  EXPECT_EQ(llama_chat_apply_template(source, chat, 1, true, buffer, 99), 6) << logged;
  EXPECT_STREQ(buffer, "ab</s>");
}

TEST_F(Llama, GivesTheRowsThatAreAskedFor) {
  const auto own = start();
  weights.reset();
  llama_batch batch = llama_batch_init(3, 0, 1);
  for (int& i = batch.n_tokens; i < 3; ++i) {
    batch.token[i] = kA + i;
    batch.pos[i] = i;
    batch.n_seq_id[i] = 1;
    batch.seq_id[i][0] = 0;
    batch.logits[i] = i != 1;
  }
  ASSERT_EQ(llama_decode(own.get(), batch), 0);
  EXPECT_EQ(logits(own, 2), alone({kA, kB, kC}));
  EXPECT_EQ(logits(own, -2), alone({kA}));
  for (const int row : {1, 3, -3}) EXPECT_EQ(logits(own, row), Floats());
  EXPECT_EQ(llama_decode(own.get(), batch), -1);  // those positions are taken
  llama_get_logits(own.get())[kVocabulary + kMark] = 1e9;
  EXPECT_EQ(llama_sampler_sample(chain({llama_sampler_init_greedy()}).get(), own.get(), -1), kMark);
  llama_batch_free(batch);
}

TEST_F(Llama, TellsNoRoomFromAborted) {
  params.n_ctx = 300;
  params.n_seq_max = 2;
  const auto own = start();
  EXPECT_EQ(llama_n_ctx(own.get()), 512);
  EXPECT_EQ(decode(own, random_tokens(257)), 1);
  llama_set_abort_callback(
      own.get(), [](void*) { return true; }, nullptr);
  EXPECT_EQ(decode(own, text), 2);
  llama_set_abort_callback(own.get(), nullptr, nullptr);
  EXPECT_EQ(decode(own, random_tokens(256)), 0);
  EXPECT_EQ(llama_perf_context(own.get()).n_p_eval, 256);
  params.type_k = ggml_type(26);
  EXPECT_EQ(start(), nullptr);
}

TEST_F(Llama, SharesAndCopiesSequences) {
  params.n_seq_max = 3;
  params.kv_unified = true;
  const auto own = start();
  llama_memory_i* memory = llama_get_memory(own.get());
  ASSERT_EQ(decode(own, text, 0, {1, 0}), 0);
  ASSERT_EQ(decode(own, {kA, kB}, 40, {0}), 0);
  llama_memory_seq_cp(memory, 0, 1, 40, 41);
  ASSERT_EQ(decode(own, {kC}, 41, {1}), 0);
  EXPECT_EQ(logits(own), alone(text + Tokens{kA, kC}));
  llama_memory_seq_cp(memory, 0, 1, -1, -1);
  EXPECT_THAT(logged, HasSubstr("a merge is not supported"));
  llama_memory_seq_keep(memory, 1);
  EXPECT_EQ(llama_memory_seq_pos_max(memory, 0), -1);
  EXPECT_EQ(llama_memory_seq_pos_max(memory, 1), 41);
}

TEST_F(Llama, AShiftDropsWhatGoesBelowZero) {
  path = write_model(folder, 1);
  weights = open(path);
  model = load(path);
  const auto own = start();
  ASSERT_EQ(decode(own, text), 0);
  llama_memory_seq_add(llama_get_memory(own.get()), 0, -1, -1, -10);
  ASSERT_EQ(decode(own, {kA}, 30, {0}), 0);
  EXPECT_THAT(logits(own), Pointwise(FloatNear(0.02),
                                     alone(Tokens(text.begin() + 10, text.end()) + Tokens{kA})));
}

TEST_F(Llama, GivesLogitsAndEmbeddingsOfOneBatch) {
  params.embeddings = true;
  const auto own = start();
  const Floats hidden =
      add(context_of(model, {.output = PUNA_OUTPUT_EMBEDDINGS}), text + Tokens{kA, kB});
  ASSERT_EQ(decode(own, text), 0);
  for (const int row : {40, 41}) {
    ASSERT_EQ(decode(own, {kA + row - 40}), 0);
    const float* embedding = llama_get_embeddings_ith(own.get(), -1);
    ASSERT_NE(embedding, nullptr) << logged;
    EXPECT_EQ(logits(own), alone(text + (row == 40 ? Tokens{kA} : Tokens{kA, kB}))) << logged;
    EXPECT_TRUE(std::equal(embedding, embedding + 64, &hidden[row * 64]));
  }
  params.pooling_type = kCls;
  const auto pooling = start();
  ASSERT_EQ(decode(pooling, text), 0);
  EXPECT_TRUE(std::equal(&hidden[0], &hidden[64], llama_get_embeddings_seq(pooling.get(), 0)));
  llama_set_embeddings(pooling.get(), false);
  ASSERT_EQ(decode(pooling, {kA}), 0);
  EXPECT_EQ(logits(pooling), alone(text + Tokens{kA}));
}

TEST_F(Llama, RestoresAFileWholeOrNotAtAll) {
  params.n_seq_max = 2;
  const auto first = start(), second = start();
  const Path file = folder.path() / "state";
  ASSERT_EQ(decode(first, text), 0);
  const size_t size = llama_state_seq_save_file(first.get(), file.c_str(), 0, text.data(), 40);
  Tokens tokens(40);
  size_t count = 0;
  EXPECT_GT(llama_state_seq_load_file(second.get(), file.c_str(), 1, nullptr, 0, &count), 0);
  EXPECT_EQ(count, 40);
  EXPECT_EQ(llama_state_seq_load_file(second.get(), file.c_str(), 1, tokens.data(), 39, &count), 0);
  EXPECT_EQ(llama_memory_seq_pos_max(llama_get_memory(second.get()), 1), -1);
  EXPECT_EQ(llama_state_seq_load_file(second.get(), file.c_str(), 1, tokens.data(), 40, &count),
            size);
  EXPECT_EQ(tokens, text);
  ASSERT_EQ(decode(second, {kA}, 40, {1}), 0);
  EXPECT_EQ(logits(second), alone(text + Tokens{kA}));
}

TEST_F(Llama, AppliesAdaptersWithRopeSettings) {
  const Path file = write_adapter(folder);
  model = load(path, {.overrides = R"({"llama.rope.freq_base": 50.0})"});
  puna_adapter* expected = nullptr;
  EXPECT_OK(puna_adapter_load(model.get(), file.c_str(), &expected));
  float scale = 0.5;
  context =
      context_of(model, {.adapters = &expected, .adapter_scales = &scale, .adapter_count = 1});
  puna_adapter_free(expected);
  params.rope_freq_base = 50;
  const auto own = start();
  llama_adapter_lora* adapter = llama_adapter_lora_init(weights.get(), file.c_str());
  ASSERT_EQ(llama_set_adapters_lora(own.get(), &adapter, 1, &scale), 0);
  ASSERT_EQ(decode(own, text), 0);
  EXPECT_EQ(logits(own), add(context, text));
  params.yarn_ext_factor = 0.5;
  EXPECT_EQ(start(), nullptr);
  EXPECT_THAT(logged, HasSubstr("yarn_ext_factor"));
}

TEST_F(Llama, QuantizesWithTypesByPattern) {
  const Path output = folder.path() / "small.gguf", plain = folder.path() / "plain.gguf";
  llama_model_quantize_params given = llama_model_quantize_default_params();
  const llama_model_tensor_override patterns[2] = {{"blk\\.0\\.ffn_(up|norm)", kTypeF16}};
  ASSERT_EQ(llama_model_quantize(path.c_str(), plain.c_str(), &given), 0) << logged;
  given.tt_overrides = patterns;
  ASSERT_EQ(llama_model_quantize(path.c_str(), output.c_str(), &given), 0) << logged;
  EXPECT_EQ(file_size(output) - file_size(plain), 64 * (2 * 64 - 2 * 34));
  EXPECT_STREQ(llama_ftype_name(llama_model_ftype(open(output).get())), "Q8_0");
  given.ftype = llama_ftype(2);
  EXPECT_EQ(llama_model_quantize(output.c_str(), (folder.path() / "again.gguf").c_str(), &given),
            1);
  EXPECT_THAT(logged, HasSubstr("allow_requantize"));
}

TEST_F(Llama, FiltersKeepWhatTheirDefinitionsSay) {
  const Floats tenths = {std::log(1.F), std::log(4.F), std::log(2.F), std::log(3.F)};
  const auto kept = [&](llama_sampler* step) { return apply(chain({step}), tenths); };
  EXPECT_THAT(kept(llama_sampler_init_top_k(2)), ElementsAre(1, 3));
  EXPECT_THAT(kept(llama_sampler_init_top_p(0.6, 1)), ElementsAre(1, 3));
  EXPECT_THAT(kept(llama_sampler_init_top_p(0.1, 3)), ElementsAre(1, 3, 2));
  EXPECT_THAT(kept(llama_sampler_init_min_p(0.4, 1)), ElementsAre(1, 2, 3));
  EXPECT_THAT(kept(llama_sampler_init_min_p(0.9, 2)), ElementsAre(1, 3));
  EXPECT_THAT(kept(llama_sampler_init_typical(0.4, 1)), ElementsAre(3, 2));
  EXPECT_THAT(kept(llama_sampler_init_temp(0)), ElementsAre(1));
  EXPECT_THAT(kept(llama_sampler_init_top_n_sigma(1)), ElementsAre(1, 3));
  EXPECT_THAT(kept(llama_sampler_init_xtc(1, 0.25, 1, 1)), ElementsAre(3, 2, 0));
  EXPECT_THAT(kept(llama_sampler_init_mirostat_v2(1, 1, 0.1)), ElementsAre(1, 3));
  EXPECT_EQ(apply(chain({llama_sampler_init_top_p(0.5, 1)}), Floats(4096)).size(), 2048);
  EXPECT_EQ(apply(chain({llama_sampler_init_top_k(1)}), {1, NAN}), Tokens());
}

TEST_F(Llama, PenaltiesSeeOnlyTheirWindow) {
  const auto penalties = chain({llama_sampler_init_penalties(3, 3, 2, 1, 0.5)});
  accept(penalties, {0, 1, 2, 1});
  apply(penalties, {8, 8, -8});
  EXPECT_THAT(left, ElementsAre(8, 1.5, -17.5));
  const auto dry = chain({llama_sampler_init_dry(vocab, 2, 3, 1, 64, nullptr, 0)});
  accept(dry, {0, 1, 2, 0, 1});
  apply(dry, {0, 0, 0});
  EXPECT_THAT(left, Pointwise(FloatNear(1e-5), Floats{0, 0, -6})) << logged;
}

// The standard fixes std::mt19937, whose first doubles for this seed are .997, .933, .128 and .999.
TEST_F(Llama, EachDrawTakesTheNextNumber) {
  const auto first = chain({llama_sampler_init_dist(1)});
  const auto draw = [&](const Owned<llama_sampler>& from) {
    return apply(from, Floats(100)), chosen;
  };
  EXPECT_EQ(draw(first), 99);
  const Owned<llama_sampler> second(llama_sampler_clone(first.get()), llama_sampler_free);
  EXPECT_THAT((Tokens{draw(second), draw(second)}), ElementsAre(93, 12));
  llama_sampler_reset(second.get());
  EXPECT_EQ(draw(second), 99);
  draw(first);
  llama_sampler_copy(first.get(), second.get());
  EXPECT_EQ(draw(second), 12);
  EXPECT_EQ(llama_sampler_get_seed(first.get()), 1);
  const auto random_seed = [&] {
    return llama_sampler_get_seed(chain({llama_sampler_init_dist(kRandomSeed)}).get());
  };
  EXPECT_NE(random_seed(), random_seed());
}

TEST_F(Llama, ABrokenStepFailsItsChain) {
  const auto own = start();
  ASSERT_EQ(decode(own, text), 0);
  llama_sampler_i throwing = {.apply = [](llama_sampler*, llama_token_data_array*) { throw 1; }};
  for (llama_sampler* step : {llama_sampler_init(&throwing, nullptr),
                              llama_sampler_init_grammar(vocab, "root ::= (", "root")}) {
    EXPECT_EQ(llama_sampler_sample(chain({step, llama_sampler_init_greedy()}).get(), own.get(), -1),
              kNoToken);
  }
}

TEST_F(Llama, GrammarsStartAtAnyRuleAndAfterTriggers) {
  const char* source = "root ::= \"root\" # main\nmain ::= \"a\" [c] | \"<m>\" \"u\"";
  const auto plain = chain({llama_sampler_init_grammar(vocab, source, "main")});
  const char* pattern = "b(a)";
  const llama_token trigger = kMark;
  const auto lazy = chain(
      {llama_sampler_init_grammar_lazy_patterns(vocab, source, "main", &pattern, 1, &trigger, 1)});
  weights.reset();
  EXPECT_THAT(apply(plain), ElementsAre(kA));
  accept(plain, {kB});
  EXPECT_EQ(apply(plain), Tokens());
  accept(lazy, {kA, kAb});
  EXPECT_EQ(apply(lazy).size(), kVocabulary);
  accept(lazy, {kA});
  EXPECT_THAT(apply(lazy), ElementsAre(kC));
  llama_sampler_reset(lazy.get());
  accept(lazy, {kC, kMark, kU});
  EXPECT_THAT(apply(lazy), ElementsAre(kEnd)) << logged;
}

}  // namespace
}  // namespace puna
