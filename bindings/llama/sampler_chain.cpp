#include <utility>

#include "context.h"
#include "sampler.h"

using namespace puna::llama;

namespace {

Sampler& state_of(const llama_sampler* sampler) { return *static_cast<Sampler*>(sampler->ctx); }

// All built-in samplers share it.
llama_sampler_i built_in_interface = {
    .name = llama_sampler_name,
    .accept = llama_sampler_accept,
    .apply = llama_sampler_apply,
    .reset = llama_sampler_reset,
    .clone = llama_sampler_clone,
    .free = [](llama_sampler* sampler) { delete &state_of(sampler); }};

bool is_built_in(const llama_sampler* sampler) {
  return sampler != nullptr && sampler->iface == &built_in_interface;
}

struct Free {
  void operator()(llama_sampler* sampler) const { llama_sampler_free(sampler); }
};
using Owned = std::unique_ptr<llama_sampler, Free>;

void apply_one(llama_sampler* sampler, Candidates& candidates) {
  if (is_built_in(sampler)) return state_of(sampler).apply(candidates);
  if (sampler->iface->apply != nullptr) sampler->iface->apply(sampler, &candidates);
}

Owned clone_of(const llama_sampler* sampler) {
  if (sampler == nullptr) return {};
  if (is_built_in(sampler)) return Owned(handle_of(state_of(sampler).clone()));
  const auto clone = sampler->iface->clone;
  if (clone == nullptr && sampler->ctx != nullptr) fail("a custom sampler has state, but no clone");
  Owned copy(clone != nullptr ? clone(sampler) : new llama_sampler{sampler->iface, nullptr});
  if (!copy) fail("a custom sampler could not be cloned");
  return copy;
}

// A step is null if its sampler could not be made. The chain then fails, since going on without it
// would drop a constraint.
struct Chain : Sampler {
  Chain() : Sampler("chain") {}

  void apply(Candidates& candidates) override {
    const double start_ms = milliseconds();
    if (has_lost_step || std::ranges::count(steps, Owned()) > 0)
      fail("the chain holds a sampler that could not be made");
    for (const Owned& step : steps) apply_one(step.get(), candidates);
    timings.t_sample_ms += milliseconds() - start_ms;
  }
  void accept(llama_token token) override {
    for (const Owned& step : steps) llama_sampler_accept(step.get(), token);
    if (timings.n_sample < INT32_MAX) ++timings.n_sample;
  }
  void reset() override {
    for (const Owned& step : steps) llama_sampler_reset(step.get());
  }
  std::unique_ptr<Sampler> clone() const override {
    auto copy = std::make_unique<Chain>();
    for (const Owned& step : steps) copy->steps.push_back(clone_of(step.get()));
    copy->has_lost_step = has_lost_step;
    return copy;
  }
  uint32_t seed() const override {
    uint32_t last = kRandomSeed;
    for (const Owned& step : steps) {
      if (const uint32_t own = llama_sampler_get_seed(step.get()); own != kRandomSeed) last = own;
    }
    return last;
  }
  bool has_step(int32_t index) const { return index >= 0 && index < std::ssize(steps); }

  std::vector<Owned> steps;
  bool has_lost_step = false;  // for want of memory
  llama_perf_sampler_data timings{};
};

Chain* as_chain(const llama_sampler* sampler) {
  return is_built_in(sampler) ? dynamic_cast<Chain*>(&state_of(sampler)) : nullptr;
}

Chain& chain_of(const llama_sampler* sampler) {
  if (as_chain(sampler) == nullptr) fail("the sampler is not a chain");
  return *as_chain(sampler);
}

// Copies in place, so that the caller's pointers to the steps of a chain stay valid.
void copy_state(const llama_sampler* from, llama_sampler* to) {
  if (from == nullptr || to == nullptr || from == to) return;
  if (from->iface != to->iface ||
      (is_built_in(from) && std::string_view(state_of(from).name) != state_of(to).name))
    fail("the two samplers are of different kinds");
  if (const Chain* source = as_chain(from)) {
    Chain& target = chain_of(to);
    if (source->steps.size() != target.steps.size()) fail("the two chains differ in length");
    for (size_t i = 0; i < source->steps.size(); ++i)
      copy_state(source->steps[i].get(), target.steps[i].get());
    target.timings = source->timings;
  } else if (to->iface->copy_state != nullptr) {
    to->iface->copy_state(from, to);
  } else {
    std::swap(clone_of(from)->ctx, to->ctx);
  }
}

}  // namespace

llama_sampler* puna::llama::handle_of(std::unique_ptr<Sampler> sampler) {
  auto* handle = new llama_sampler{&built_in_interface};
  handle->ctx = sampler.release();
  return handle;
}

llama_sampler* llama_sampler_init(llama_sampler_i* interface, void* state) {
  return guarded(nullptr, [&] {
    return new llama_sampler{&required(interface, "the interface"), state};
  });
}

void llama_sampler_free(llama_sampler* sampler) {
  if (sampler == nullptr) return;
  if (sampler->iface->free != nullptr) guarded([&] { sampler->iface->free(sampler); });
  delete sampler;
}

const char* llama_sampler_name(const llama_sampler* sampler) {
  if (is_built_in(sampler)) return state_of(sampler).name;
  if (sampler == nullptr || sampler->iface->name == nullptr) return "(null)";
  return guarded("(null)", [&] { return sampler->iface->name(sampler); });
}

void llama_sampler_accept(llama_sampler* sampler, llama_token token) {
  if (sampler == nullptr || sampler->iface->accept == nullptr) return;
  guarded([&] {
    is_built_in(sampler) ? state_of(sampler).accept(token) : sampler->iface->accept(sampler, token);
  });
}

void llama_sampler_apply(llama_sampler* sampler, llama_token_data_array* candidates) {
  try {
    required(candidates, "the array of candidates");
    array(candidates->data, int64_t(candidates->size), "the array of candidates");
    if (sampler != nullptr) apply_one(sampler, *candidates);
  } catch (...) {
    log_exception(__func__);
    if (candidates != nullptr) *candidates = {candidates->data, 0, -1, false};
  }
}

void llama_sampler_reset(llama_sampler* sampler) {
  if (sampler == nullptr || sampler->iface->reset == nullptr) return;
  guarded(
      [&] { is_built_in(sampler) ? state_of(sampler).reset() : sampler->iface->reset(sampler); });
}

llama_sampler* llama_sampler_clone(const llama_sampler* sampler) {
  return guarded(nullptr, [&] { return clone_of(sampler).release(); });
}

void llama_sampler_copy(const llama_sampler* from, llama_sampler* to) {
  guarded([&] { copy_state(from, to); });
}

uint32_t llama_sampler_get_seed(const llama_sampler* sampler) {
  return is_built_in(sampler) ? state_of(sampler).seed() : kRandomSeed;
}

llama_token llama_sampler_sample(llama_sampler* sampler, llama_context* context, int32_t index) {
  return guarded(kNoToken, [&] {
    const float* logits = required(context, "the context").row(llama_context::kLogits, index);
    const int32_t count = context->loaded->info.vocabulary;
    const auto list = std::make_unique_for_overwrite<Candidate[]>(count);
    for (llama_token token = 0; token < count; ++token) list[token] = {token, logits[token], 0};
    Candidates candidates{list.get(), size_t(count), -1, false};
    apply_one(&required(sampler, "the sampler"), candidates);
    if (size_t(candidates.selected) >= candidates.size)
      fail("no sampler chose a token; end the chain with one such as greedy or dist");
    const llama_token token = candidates.data[candidates.selected].id;
    llama_sampler_accept(sampler, token);
    return token;
  });
}

llama_sampler_chain_params llama_sampler_chain_default_params() { return {true}; }

llama_sampler* llama_sampler_chain_init(llama_sampler_chain_params /*params*/) {
  return guarded(nullptr, [] { return new_sampler<Chain>(); });
}

void llama_sampler_chain_add(llama_sampler* chain, llama_sampler* sampler) {
  guarded([&] {
    Chain& own = chain_of(chain);
    if (sampler == chain) fail("a chain cannot hold itself");
    const bool had_lost_step = std::exchange(own.has_lost_step, true);
    own.steps.emplace_back(sampler);
    own.has_lost_step = had_lost_step;
  });
}

llama_sampler* llama_sampler_chain_get(llama_sampler* chain, int32_t index) {
  const Chain* own = as_chain(chain);
  if (own != nullptr && index == -1) return chain;
  return own != nullptr && own->has_step(index) ? own->steps[index].get() : nullptr;
}

int32_t llama_sampler_chain_n(const llama_sampler* chain) {
  return guarded(0, [&] { return int32_t(chain_of(chain).steps.size()); });
}

llama_sampler* llama_sampler_chain_remove(llama_sampler* chain, int32_t index) {
  return guarded(nullptr, [&]() -> llama_sampler* {
    Chain& own = chain_of(chain);
    if (!own.has_step(index)) return nullptr;
    llama_sampler* step = own.steps[index].release();
    own.steps.erase(own.steps.begin() + index);
    return step;
  });
}

llama_perf_sampler_data llama_perf_sampler(const llama_sampler* chain) {
  return guarded({}, [&] { return chain_of(chain).timings; });
}

void llama_perf_sampler_print(const llama_sampler* chain) {
  guarded([&, caller = __func__] {
    const llama_perf_sampler_data& data = chain_of(chain).timings;
    log(kLogInfo, caller,
        fmt::format("{:.2f} ms for {} tokens", data.t_sample_ms, data.n_sample).c_str());
  });
}

void llama_perf_sampler_reset(llama_sampler* chain) {
  guarded([&] { chain_of(chain).timings = {}; });
}
