#pragma once

#include <deque>

#include "runtime/scheduler/scheduler.h"
#include "support/tiny_vocabulary.h"

namespace puna {

// Sampled, never ending by itself, and with every logprob that could show a changed bit.
inline GenerateOptions scored_options(int max_tokens, uint64_t seed = 1) {
  return {.sampler = {.temperature = 2, .seed = seed, .banned = {kEnd}},
          .max_tokens = max_tokens,
          .scores = ScoreOptions{.alternatives = 4}};
}

inline std::vector<double> outcome(const Event& reply) {
  std::vector<double> all(reply.tokens.begin(), reply.tokens.end());
  for (const auto* scores : {&reply.prompt_scores, &reply.scores}) {
    for (const ScoredToken& score : *scores) {
      all.push_back(score.logprob);
      for (const TokenScore& other : score.likeliest) all.push_back(other.logprob);
    }
  }
  return all;
}

// A scheduler, and the replies that it has given.
class Requests {
 public:
  Requests(const RecordedModel& model, const ContextOptions& sizes, SchedulerOptions options)
      : context(model, sizes), scheduler(context, tokenizer, counted(options)) {}

  // The choices, which fill as the scheduler steps.
  const std::vector<Event>& add(std::span<const Token> prompt, const GenerateOptions& options,
                                CancelFlag cancel = {}) {
    std::vector<Event>& choices = replies_.emplace_back(options.choices);
    scheduler.add(scheduler.prepare(
        {{std::vector(prompt.begin(), prompt.end())},
         options,
         std::move(cancel),
         [&choices](const Event& event) { choices[event.choice].append(event); }}));
    return choices;
  }

  void finish() {
    while (!scheduler.is_idle()) scheduler.step();
  }

  const Event& run(std::span<const Token> prompt, const GenerateOptions& options) {
    const std::vector<Event>& choices = add(prompt, options);
    finish();
    return choices[0];
  }

  const Tokenizer tokenizer = Tokenizer::from_gguf(vocabulary());
  Counters counters;
  Context context;
  Scheduler scheduler;

 private:
  SchedulerOptions counted(SchedulerOptions options) {
    options.counters = &counters;
    return options;
  }

  std::deque<std::vector<Event>> replies_;
};

}  // namespace puna
