#include "engine/self_test.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <deque>
#include <random>

#include "backends/cpu/cpu.h"
#include "backends/reference/reference.h"
#include "base/numbers.h"
#include "cache/page_tables.h"
#include "plan/recorder.h"
#include "quant/random.h"

namespace puna {
namespace {

constexpr int kVocabulary = 64;

// For each step, how many tokens each sequence adds.
using Schedule = std::vector<std::vector<int>>;

// A random plan, run on two back ends.
class Trial {
 public:
  explicit Trial(uint64_t seed, CacheFormats formats = {}) : random_(seed), recorder_({formats}) {}

  Recorder& recorder() { return recorder_; }
  int between(int lowest, int highest) { return lowest + int(random_() % (highest - lowest + 1)); }

  Tensor matrix(const Format& format, int rows, int columns, float magnitude) {
    const auto& bytes =
        storage_.emplace_back(random_weights(format, size_t(rows) * columns, magnitude, random_()));
    return {"", &format, {rows, columns}, bytes};
  }
  std::vector<float> vector(int size) { return matrix(kF32, 1, size, 2).decode(); }
  Weights weights(const Format& format, int rows, int columns) {
    Weights result{matrix(format, rows, columns, 0.25), vector(rows)};
    result.matrix.factor = 0.7F;
    return result;
  }
  Value input(int width, float magnitude = 2) {
    return recorder_.gather({matrix(kF16, kVocabulary, width, magnitude)});
  }

  bool agrees(Value result, const Schedule& schedule, const cpu::Kernels& kernels, ThreadPool& pool,
              uint64_t weight_budget = UINT64_MAX) {
    recorder_.end_entry(Role::main, result);
    const Plan plan = std::move(recorder_).finish();
    const auto reference = make_reference_backend(plan, pool);
    PagePool pages(plan.streams, UINT64_MAX, reference->pages());
    std::vector<PageTables> sequences(3, PageTables(pages));
    const auto vectors = cpu::make_backend(plan, kernels, pool, {weight_budget});
    return std::all_of(schedule.begin(), schedule.end(), [&](const std::vector<int>& counts) {
      const Step step = next_step(counts, sequences);
      std::vector<float> expected(step.outputs.size() * plan.result_width());
      std::vector<float> actual(expected.size(), NAN);
      reference->run(step, expected);
      vectors->run(step, actual);
      const auto is_finite = [](float value) { return std::isfinite(value); };
      return std::all_of(expected.begin(), expected.end(), is_finite) &&
             std::memcmp(expected.data(), actual.data(), expected.size() * sizeof(float)) == 0;
    });
  }

 private:
  Step next_step(const std::vector<int>& counts, std::vector<PageTables>& sequences) {
    Step step;
    for (size_t i = 0; i < counts.size(); ++i) {
      const int first_cell = sequences[i].cells();
      sequences[i].slide_windows();
      sequences[i].grow(counts[i]);
      step.sequences.push_back(
          {step.rows(Rows::tokens), counts[i], first_cell, sequences[i].tables()});
      for (int j = 0; j < counts[i]; ++j) {
        step.outputs.push_back(step.rows(Rows::tokens));
        step.tokens.push_back({between(0, kVocabulary - 1), first_cell + j});
      }
    }
    return step;
  }

  std::mt19937_64 random_;
  std::deque<std::vector<uint8_t>> storage_;
  Recorder recorder_;
};

// Every tile size, more than one slab, and a last panel and slab that are not full.
bool check_linear(const Format& format, const cpu::Kernels& kernels, ThreadPool& pool,
                  uint64_t seed, uint64_t weight_budget) {
  Trial trial(seed);
  const int width = round_up(trial.between(513, 700), format.block_weights);
  const int rows = trial.between(33, 63);
  const Value x = trial.input(width);
  Value y = linear(x, {trial.matrix(format, rows, width, 0.25)});
  y += gated_linear(x, trial.weights(format, rows, width), trial.weights(kF16, rows, width));
  Schedule schedule = {{trial.between(25, 60)}};
  for (int tokens = 1; tokens <= 13; ++tokens) schedule.push_back({tokens});
  return trial.agrees(y, schedule, kernels, pool, weight_budget);
}

bool check_experts(const cpu::Kernels& kernels, ThreadPool& pool, uint64_t seed) {
  Trial trial(seed);
  const int rows = trial.between(1, 40);
  std::vector<Linear> experts;
  std::vector<Weights> groups;
  for (int i = 0; i < 6; ++i) {
    experts.push_back(
        {trial.weights(kQ4_0, rows, 64), trial.weights(kQ8_0, rows, 64), Function::gelu_tanh});
  }
  for (int i = 0; i < 3; ++i) groups.push_back({trial.matrix(kBF16, rows, 5, 1).transposed()});
  const Routing routing = route(trial.input(6), {.used = 3});
  const Value hidden = expert_linear(trial.input(64), routing.choices, std::move(experts));
  return trial.agrees(combine(grouped_linear(hidden, std::move(groups)), routing.weights),
                      {{1}, {30}}, kernels, pool);
}

bool check_rows(const cpu::Kernels& kernels, ThreadPool& pool, uint64_t seed) {
  Trial trial(seed);
  const int head_width = 2 * trial.between(1, 70);
  const Value x = trial.input(3 * head_width, 16);
  const Value angles = trial.input(2 * trial.between(1, head_width / 2));
  std::vector<Value> results = {
      norm(x, {Norm::Kind::rms, 0, 1e-5F, trial.vector(x.width())}),
      norm(x, {Norm::Kind::layer, head_width, 1e-5F, trial.vector(head_width),
               trial.vector(x.width())}),
      norm(x.columns(1, 2 * head_width), {Norm::Kind::l2, head_width, 1e-6F}),
      rope(x, angles, {head_width, RopeStyle::pairs}),
      rope(x, angles, {head_width, RopeStyle::halves}),
      group_sum(x, head_width),
      x * x.columns(2, 1),
  };
  const Value positive = apply(Function::abs, x);
  for (int i = 0; i <= int(Function::maximum); ++i) {
    const auto function = Function(i);
    results.push_back(function >= Function::add
                          ? apply(function, x, trial.vector(x.width()))
                          : apply(function, function == Function::sqrt ? positive : x));
  }
  return trial.agrees(concat(results), {{1}, {20}}, kernels, pool);
}

bool check_recurrence(const cpu::Kernels& kernels, ThreadPool& pool, uint64_t seed) {
  Trial trial(seed);
  const int key_width = trial.between(2, 20);
  const Value queries = trial.input(2 * key_width);
  const Value keys = norm(trial.input(2 * key_width), {Norm::Kind::l2, key_width, 1e-6F});
  const int width = 4 * trial.between(129, 150);
  const Value values = causal_conv(trial.input(width),
                                   {trial.vector(width), trial.vector(width), trial.vector(width)},
                                   trial.between(1, 3));
  const auto fractions = [&](int count) { return apply(Function::sigmoid, trial.input(count)); };
  const Value decays = fractions(4);
  const Value delta = scan({.heads = 4, .key_heads = 2, .keys_alternate = true}, queries, keys,
                           values, decays, fractions(4));
  const Value decay = scan({.heads = 4, .key_heads = 2, .reads_first = true}, queries, keys, values,
                           fractions(4 * key_width));
  return trial.agrees(concat({delta, decay}), {{1, 9}, {1, 1, 2}, {7, 3, 1}}, kernels, pool);
}

bool check_score_options(Attend::Sees sees, const cpu::Kernels& kernels, ThreadPool& pool,
                         uint64_t seed) {
  Trial trial(seed);
  const int cache = trial.recorder().add_cache({1, 6, 5});
  const Value keys = trial.input(6);
  cache_write(cache, keys, trial.input(5));
  const Value mixed = attend(
      trial.input(12, 16),
      {cache, 0.3F, sees, 5, {0.5F, 0.01F}, {trial.vector(9), trial.vector(9)}, trial.vector(2)});
  return trial.agrees(mixed, {{trial.between(257, 300), 3}}, kernels, pool);
}

// Several sequences that cross pages and segments, in chunks and a token at a time.
bool check_attention(CacheShape shape, int group, int window, const cpu::Kernels& kernels,
                     ThreadPool& pool, uint64_t seed) {
  Trial trial(seed, shape.formats);
  shape.window = window;
  const int cache = trial.recorder().add_cache(shape);
  const Value keys = trial.input(shape.heads * shape.key_width);
  cache_write(cache, keys, trial.input(shape.heads * shape.value_width));
  const Value queries = trial.input(group * shape.heads * shape.key_width, 16);
  const Value mixed = attend(queries, {cache, 0.2F});
  const int first = trial.between(200, 250);
  const Schedule schedule = {{first, 1, 63},
                             {1, 2, 1},
                             {3, 5, 1},
                             {251 - first},
                             {1},
                             {1, 1, 1},
                             {1},
                             {trial.between(8, 40), 1},
                             {1}};
  return trial.agrees(mixed, schedule, kernels, pool);
}

// Tokens repeat, so blocks tie. The lists are compared too.
bool check_sparse_attention(int block_cells, CacheFormats formats, const cpu::Kernels& kernels,
                            ThreadPool& pool, uint64_t seed) {
  Trial trial(seed, formats);
  const int index_width = trial.between(1, 20);
  const Value index_queries = trial.input(trial.between(1, 6) * index_width);
  const Value index_key = trial.input(index_width);
  const Value blocks =
      index_topk(index_queries, index_key, {block_cells, 1 + trial.between(1, 80) / block_cells});
  const CacheShape shape{2, trial.between(1, 20), trial.between(1, 20)};
  const int cache = trial.recorder().add_cache(shape);
  const Value keys = trial.input(2 * shape.key_width);
  cache_write(cache, keys, trial.input(2 * shape.value_width));
  const Value mixed =
      attend(trial.input(2 * trial.between(1, 8) * shape.key_width, 16),
             {.cache = cache, .scale = 0.2F, .soft_cap = 30, .block_cells = block_cells}, blocks);
  return trial.agrees(concat({mixed, blocks}),
                      {{trial.between(200, 250), 1, 63}, {1, 2, 1}, {320, 5}, {1}, {1, 1, 1}},
                      kernels, pool);
}

}  // namespace

std::vector<KernelCheck> check_kernels(const cpu::Kernels& kernels, ThreadPool& pool,
                                       uint64_t seed) {
  std::mt19937_64 seeds(seed);
  std::vector<KernelCheck> checks;
  for (const Format* format : supported_formats()) {
    checks.push_back({fmt::format("linear {}", format->name),
                      check_linear(*format, kernels, pool, seeds(), UINT64_MAX)});
  }
  checks.push_back({"linear from the file", check_linear(kQ4_K, kernels, pool, seeds(), 0)});
  checks.push_back({"experts", check_experts(kernels, pool, seeds())});
  checks.push_back({"norms, RoPE, functions", check_rows(kernels, pool, seeds())});
  checks.push_back({"convolution, scans", check_recurrence(kernels, pool, seeds())});
  checks.push_back({"attention, score options",
                    check_score_options(Attend::Sees::earlier, kernels, pool, seeds())});
  checks.push_back(
      {"attention, both ways", check_score_options(Attend::Sees::all, kernels, pool, seeds())});
  const auto odd = [&](int highest) { return 1 + int(seeds() % highest); };
  checks.push_back({"attention", check_attention({2, 64, 64}, 1, 0, kernels, pool, seeds())});
  checks.push_back({"attention, grouped", check_attention({1, odd(40), odd(120)}, 1 + odd(6), 0,
                                                          kernels, pool, seeds())});
  checks.push_back({"attention, wide keys",
                    check_attention({1, 256 + odd(40), odd(20)}, 1, 0, kernels, pool, seeds())});
  checks.push_back({"attention, short window", check_attention({1, odd(30), odd(30)}, odd(3),
                                                               odd(5), kernels, pool, seeds())});
  checks.push_back(
      {"attention, long window",
       check_attention({3, odd(30), odd(30)}, odd(3), 8 + odd(100), kernels, pool, seeds())});
  checks.push_back(
      {"attention, small blocks", check_sparse_attention(odd(5), {}, kernels, pool, seeds())});
  checks.push_back(
      {"attention, large blocks", check_sparse_attention(5 + odd(90), {}, kernels, pool, seeds())});
  const auto formats = cache_formats();
  for (size_t i = 0; i < formats.size(); ++i) {
    const CacheFormats pair{formats[i], formats[(i + 1) % formats.size()]};
    checks.push_back(
        {fmt::format("attention, {} and {}", pair.keys->name, pair.values->name),
         check_attention({1, odd(70), odd(70), 0, pair}, odd(3), 0, kernels, pool, seeds())});
  }
  checks.push_back({"attention, latent in Q8_0", check_attention({1, 576, 33, 0, {&kQ8_0, &kQ8_0}},
                                                                 1, 20, kernels, pool, seeds())});
  checks.push_back({"attention, blocks in Q4_1",
                    check_sparse_attention(odd(20), {&kQ4_1, &kQ4_1}, kernels, pool, seeds())});
  return checks;
}

}  // namespace puna
