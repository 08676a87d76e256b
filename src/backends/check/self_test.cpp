#include "backends/check/self_test.h"

#include <fmt/core.h>
#include <fstream>
#include <mutex>
#include <set>

#include "backends/check/random_plan.h"
#include "base/digest.h"
#include "base/error.h"
#include "base/numbers.h"
#include "base/user_folders.h"

namespace puna {
namespace {

using Schedule = RandomPlan::Schedule;

// A GPU's tolerance where it only sums in another order, and where it also rounds to F16.
constexpr double kReordered = 5e-5;
constexpr double kHalved = 1e-2;

// The matrix spans several of the CPU's slabs and the GPU's k-blocks. The last of those, and the
// last panel, are not full.
KernelCheck check_linear(const Format& format, int least_width, Schedule schedule,
                         RandomPlan& plan) {
  const int width = round_up(least_width + plan.between(1, 188), format.block_weights);
  const int rows = plan.between(33, 63);
  const Value x = plan.input(width);
  Value y = linear(x, {plan.matrix(format, rows, width, 0.25)});
  const bool is_halved = !format.is_integer() && &format != &kF32;
  // On a GPU the gate is F32, since F16's rounding would hide small faults.
  y += gated_linear(x, plan.weights(format, rows, width),
                    plan.weights(plan.is_exact() ? kF16 : kF32, rows, width));
  schedule.push_back({plan.between(33, 60)});
  return plan.run(y, schedule, is_halved ? kHalved : 4 * kReordered);
}

KernelCheck check_float_activations(const Schedule& schedule, RandomPlan& plan) {
  plan.keep_float_activations();
  return check_linear(kBF16, 512, schedule, plan);
}

KernelCheck check_adapters(RandomPlan& plan) {
  const int rows = plan.between(1, 70);
  const auto adapted = [&] {
    Weights weights = plan.weights(kQ8_0, rows, 96);
    for (int adapter = 0; adapter < RandomPlan::kAdapters; ++adapter) {
      const int rank = plan.between(1, 20);
      weights.terms.push_back({adapter, plan.matrix(adapter == 0 ? kF16 : kBF16, rows, rank, 0.25),
                               plan.matrix(kF32, rank, 96, 0.25), 0.5});
    }
    return weights;
  };
  const Value x = plan.input(96);
  std::vector<Linear> experts = {{adapted()}, {plan.weights(kQ8_0, rows, 96)}, {adapted()}};
  const Value routed =
      expert_linear(x, route(plan.input(3), {.used = 2}).choices, std::move(experts));
  Value y = plan.input(rows);
  y += gated_linear(x, adapted(), adapted());
  return plan.run(concat({y, routed}), {{1}, {11}}, kReordered);
}

// On the CPU, each first matrix hands its result to the second in the form that it takes.
KernelCheck check_feed_forward(RandomPlan& plan) {
  const Value x = plan.input(40);
  std::vector<Value> results;
  for (const Format* format : {&kF32, &kBF16, &kQ8_0, &kQ4_K, &kQ6_K}) {
    const int width = round_up(plan.between(513, 600), format->block_weights);
    const Value hidden = apply(Function::gelu_erf, linear(x, plan.weights(kF16, width, 40)));
    results.push_back(linear(hidden, plan.weights(*format, 3, width)));
    const Value gated =
        gated_linear(x, plan.weights(kF16, width, 40), plan.weights(kF32, width, 40));
    results.push_back(linear(gated, plan.weights(*format, 3, width)));
  }
  std::vector<Linear> ups;
  std::vector<Linear> downs;
  for (int i = 0; i < 4; ++i) {
    ups.push_back({plan.weights(kF32, 96, 40), plan.weights(kF32, 96, 40)});
    downs.push_back({plan.weights(kQ4_0, 5, 96)});
  }
  const Value choices = route(plan.input(4), {.used = 2}).choices;
  const Value hidden = expert_linear(x, choices, std::move(ups));
  results.push_back(expert_linear(hidden, choices, std::move(downs)));
  return plan.run(concat(results), {{1}, {19}}, 0);
}

KernelCheck check_routing(RandomPlan& plan) {
  const int experts = 5 * plan.between(8, 120);
  const Value logits = plan.input(experts);
  const Routing plain = route(logits, {.used = 7, .normalise = true});
  const Routing grouped =
      route(logits, {6, true, plan.vector(experts), 5, 2, 2, false, 2.5F, plan.vector(experts)});
  return plan.run(
      concat({plain.choices, plain.weights * Constant(1000), grouped.choices, grouped.weights}),
      {{1}, {9}}, kReordered);
}

// Rows that several blocks of a GPU share.
KernelCheck check_wide_rows(RandomPlan& plan) {
  const int width = 128 * plan.between(17, 22);
  const Value x = plan.input(width);
  const Value projected = linear(x * x, {plan.matrix(kQ4_0, 5, width, 0.25)});
  return plan.run(concat({projected, norm(x, {Norm::Kind::layer, 0, 1e-5F, plan.vector(width)}),
                          causal_conv(x, {plan.vector(width), plan.vector(width)}, 2)}),
                  {{1}, {2}, {1, 3}}, kReordered);
}

KernelCheck check_experts(RandomPlan& plan) {
  const int rows = plan.between(1, 40);
  std::vector<Linear> experts;
  std::vector<Weights> groups;
  for (int i = 0; i < 6; ++i) {
    experts.push_back(
        {plan.weights(kQ4_0, rows, 64), plan.weights(kQ8_0, rows, 64), Function::gelu_tanh});
  }
  for (int i = 0; i < 3; ++i) groups.push_back({plan.matrix(kBF16, rows, 5, 1).transposed()});
  const Routing routing = route(plan.input(6), {.used = 3});
  const Value hidden = expert_linear(plan.input(64), routing.choices, std::move(experts));
  return plan.run(combine(grouped_linear(hidden, std::move(groups)), routing.weights),
                  {{1}, {2}, {30}}, kHalved);
}

KernelCheck check_rows(RandomPlan& plan) {
  const int head_width = 2 * plan.between(1, 70);
  const Value x = plan.input(3 * head_width, 16);
  const Value angles = plan.input(2 * plan.between(1, head_width / 2));
  std::vector<Value> results = {
      norm(x, {Norm::Kind::rms, 0, 1e-5F, plan.vector(x.width())}),
      norm(x,
           {Norm::Kind::layer, head_width, 1e-5F, plan.vector(head_width), plan.vector(x.width())}),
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
                          ? apply(function, x, plan.vector(x.width()))
                          : apply(function, function == Function::sqrt ? positive : x));
  }
  return plan.run(concat(results), {{1}, {20}}, kReordered);
}

KernelCheck check_recurrence(RandomPlan& plan) {
  const int key_width = plan.between(2, 20);
  const Value queries = plan.input(2 * key_width);
  const Value keys = norm(plan.input(2 * key_width), {Norm::Kind::l2, key_width, 1e-6F});
  const int width = 4 * plan.between(129, 150);
  const Value values =
      causal_conv(plan.input(width), {plan.vector(width), plan.vector(width), plan.vector(width)},
                  plan.between(1, 3));
  const auto fractions = [&](int count) { return apply(Function::sigmoid, plan.input(count)); };
  const Value decays = fractions(4);
  const Value delta = scan({.heads = 4, .key_heads = 2, .keys_alternate = true}, queries, keys,
                           values, decays, fractions(4));
  const Value decay = scan({.heads = 4, .key_heads = 2, .reads_first = true}, queries, keys, values,
                           fractions(4 * key_width));
  return plan.run(concat({delta, decay}), {{1, 9}, {1, 1, 2}, {7, 3, 1}}, kReordered);
}

KernelCheck check_score_options(Attend::Sees sees, RandomPlan& plan) {
  const int cache = plan.recorder().add_cache({1, 6, 5});
  const Value keys = plan.input(6);
  cache_write(cache, keys, plan.input(5));
  const Value mixed = attend(
      plan.queries(12),
      {cache, 0.3F, sees, 5, {0.5F, 0.01F}, {plan.vector(9), plan.vector(9)}, plan.vector(2)});
  return plan.run(mixed, {{plan.between(257, 300), 3}}, kHalved);
}

// Several sequences that cross pages and segments, in chunks and a token at a time.
KernelCheck check_attention(CacheShape shape, int group, int window, RandomPlan& plan) {
  plan.recorder() = Recorder({shape.formats});
  shape.window = window;
  const int cache = plan.recorder().add_cache(shape);
  const Value keys = plan.input(shape.heads * shape.key_width);
  cache_write(cache, keys, plan.input(shape.heads * shape.value_width));
  const Value queries = plan.queries(group * shape.heads * shape.key_width);
  const Value mixed = attend(queries, {cache, 0.2F});
  const int first = plan.between(200, 250);
  const Schedule schedule = {
      {first, 1, 63},           {1, 2, 1}, {3, 5, 1}, {251 - first}, {1}, {1, 1, 1}, {1},
      {plan.between(8, 40), 1}, {1}};
  return plan.run(mixed, schedule, kHalved);
}

// The usual decode step: on a GPU, several blocks merge a row's pages and quantize it for a matmul.
KernelCheck check_usual_layer(RandomPlan& plan) {
  const int cache = plan.recorder().add_cache({2, 128, 128});
  const Value keys = plan.input(256);
  cache_write(cache, keys, plan.input(256));
  const Value mixed = attend(plan.queries(1024), {cache, 0.1F});
  return plan.run(linear(mixed, {plan.matrix(kF32, 5, 1024, 0.25)}), {{66}, {1}, {1, 2}}, kHalved);
}

// Tokens repeat, so the scores of blocks tie. The lists of chosen blocks are compared too.
KernelCheck check_sparse_attention(int block_cells, CacheFormats formats, RandomPlan& plan) {
  plan.recorder() = Recorder({formats});
  const int index_width = plan.between(1, 20);
  const Value index_queries = plan.input(plan.between(1, 6) * index_width);
  const Value index_key = plan.input(index_width);
  const Value blocks =
      index_topk(index_queries, index_key, {block_cells, 1 + plan.between(1, 80) / block_cells});
  const CacheShape shape{2, plan.between(1, 20), plan.between(1, 20)};
  const int cache = plan.recorder().add_cache(shape);
  const Value keys = plan.input(2 * shape.key_width);
  cache_write(cache, keys, plan.input(2 * shape.value_width));
  const Value mixed =
      attend(plan.queries(2 * plan.between(1, 8) * shape.key_width),
             {.cache = cache, .scale = 0.2F, .soft_cap = 30, .block_cells = block_cells}, blocks);
  return plan.run(concat({mixed, blocks}),
                  {{plan.between(200, 250), 1, 63}, {1, 2, 1}, {320, 5}, {1}, {1, 1, 1}}, kHalved);
}

// Steps of several sizes: for the CPU, one for each tile size.
Schedule linear_schedule(const Device& device) {
  if (device.is_gpu()) return {{1}, {7}, {12}};
  Schedule schedule;
  for (int tokens = 1; tokens <= 13; ++tokens) schedule.push_back({tokens});
  return schedule;
}

void check_all(const Device& device, ThreadPool& pool, uint64_t seed, Depth depth,
               std::vector<KernelCheck>& checks) {
  std::mt19937_64 seeds(seed);
  const auto add = [&](std::string name, auto check, const auto&... arguments) {
    RandomPlan plan(device, pool, seeds());
    checks.emplace_back(check(arguments..., plan)).name = std::move(name);
  };
  const auto odd = [&](int highest) { return 1 + int(seeds() % highest); };
  for (const Format* format : supported_formats()) {
    add(fmt::format("linear {}", format->name), check_linear, *format, 512,
        linear_schedule(device));
  }
  if (!device.is_gpu()) {
    add("linear BF16, F32 inputs", check_float_activations, linear_schedule(device));
    add("linear, many tokens", check_linear, kQ4_K, 1, Schedule{{290}});
    add("feed-forward blocks", check_feed_forward);
  }
  add("linear, long rows", check_linear, kQ4_K, 4500, Schedule{{1}});
  add("adapters", check_adapters);
  add("routing", check_routing);
  add("experts", check_experts);
  add("norms, RoPE, functions", check_rows);
  add("wide rows", check_wide_rows);
  add("convolution, scans", check_recurrence);
  add("attention, score options", check_score_options, Attend::Sees::earlier);
  add("attention", check_attention, CacheShape{2, 64, 64}, 1, 0);
  add("attention, then a matrix", check_usual_layer);
  add("attention, small blocks", check_sparse_attention, odd(5), CacheFormats{});
  const auto formats = cache_formats();
  for (size_t i = 0; i < formats.size(); ++i) {
    const CacheFormats pair{formats[i], formats[(i + 1) % formats.size()]};
    const CacheShape shape{1, odd(70), odd(70), 0, pair};
    add(fmt::format("attention, {} and {}", pair.keys->name, pair.values->name), check_attention,
        shape, odd(3), 0);
  }
  if (depth == Depth::quick) return;

  const auto add_attention = [&](const char* name, CacheShape shape, int most_in_group,
                                 int least_window = 0, int windows = 1) {
    const int group = odd(most_in_group);
    add(fmt::format("attention, {}", name), check_attention, shape, group,
        least_window + odd(windows) - 1);
  };
  add("attention, both ways", check_score_options, Attend::Sees::all);
  add_attention("grouped", {1, odd(40), odd(120)}, 7);
  add_attention("wide keys", {1, 256 + odd(40), odd(20)}, 1);
  add_attention("wide values", {1, 8 * odd(20), 128 + odd(40)}, 1);
  add_attention("short window", {1, odd(30), odd(30)}, 3, 1, 5);
  add_attention("long window", {3, odd(30), odd(30)}, 3, 9, 100);
  add_attention("latent in Q8_0", {1, 576, 33, 0, {&kQ8_0, &kQ8_0}}, 1, 20);
  add("attention, large blocks", check_sparse_attention, 5 + odd(90), CacheFormats{});
  add("attention, blocks in Q4_1", check_sparse_attention, odd(20), CacheFormats{&kQ4_1, &kQ4_1});
}

}  // namespace

std::vector<KernelCheck> check_kernels(const Device& device, ThreadPool& pool, uint64_t seed,
                                       Depth depth) {
  std::vector<KernelCheck> checks;
  for (const auto& [name, passed] : device.check_primitives(seed)) checks.push_back({name, passed});
  check_all(device, pool, seed, depth, checks);
  if (RandomPlan unpacked(device, pool, seed, {.budget = 0}); unpacked.is_exact()) {
    checks.emplace_back(check_linear(kQ4_K, 512, linear_schedule(device), unpacked)).name =
        "linear from the file";
  }
  return checks;
}

void require_right_results(const Device& device, ThreadPool& pool) {
  if (!device.is_gpu()) return;
  const std::string name = device.name();
  const std::string identity = device.identity();
  static std::mutex mutex;
  static std::set<std::string> passed;
  const std::lock_guard lock(mutex);
  if (passed.contains(identity)) return;
  const Path stamp = own_cache_root() / "checked-gpus" / to_hex(digest_of(identity));
  // A folder that cannot be used only means that the next process checks again.
  std::error_code unusable;
  if (!exists(stamp, unusable)) {
    for (const KernelCheck& check : check_kernels(device, pool, 1, Depth::quick)) {
      if (check.passed) continue;
      fail(
          "{} ({}) gives wrong results for {}; use --device cpu, and report what `puna selftest "
          "--device {}` prints",
          name, device.description(), quote(check.name), name.substr(0, name.find(':')));
    }
    create_directories(stamp.parent_path(), unusable);
    std::ofstream(stamp) << device.description() << '\n';
  }
  passed.insert(identity);
}

}  // namespace puna
