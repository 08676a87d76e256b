#include "runtime/scheduler/embedding_batcher.h"

#include "base/clock.h"

namespace puna {

EmbeddingBatcher::EmbeddingBatcher(Context& context, const Tokenizer& tokenizer, Counters& counters)
    : batch_size_(context.footprint().batch_size),
      embedder_(context, context.model().recipe, tokenizer, {.normalise = false}),
      counters_(counters) {}

void EmbeddingBatcher::compute() {
  std::vector<TokenPair> texts;
  std::vector<Job*> owners;
  std::vector<std::vector<float>> scales;
  int64_t tokens = 0;
  for (size_t passed = 0; passed < jobs_.size(); jobs_.splice(jobs_.end(), jobs_, jobs_.begin())) {
    Job& job = jobs_.front();
    if (job.taken == job.request.texts.size()) {
      ++passed;
      continue;
    }
    TokenPair& text = job.request.texts[job.taken];
    if (!texts.empty() && tokens + std::ssize(text.ids) > batch_size_) break;
    tokens += std::ssize(text.ids);
    texts.push_back(std::move(text));
    owners.push_back(&job);
    scales.push_back(job.request.adapter_scales);
    ++job.taken;
    passed = 0;
  }
  const Clock::time_point start = Clock::now();
  try {
    embedder_.embed(
        texts,
        [&](size_t text, std::span<const float> row) {
          owners[text]->result.rows.emplace_back(row.begin(), row.end());
        },
        scales);
  } catch (const std::exception& error) {
    for (Job* job : owners) job->result = {{}, Finish::failed, error.what()};
  }
  ++counters_.steps;
  counters_.sequences_in_steps += std::ssize(texts);
  counters_.prompt_tokens += tokens;
  counters_.prompt_seconds += seconds_since(start);
}

void EmbeddingBatcher::report() {
  std::list<Job> finished;
  for (auto next = jobs_.begin(); next != jobs_.end();) {
    const auto job = next++;
    if (job->request.cancel && *job->request.cancel) job->result.finish = Finish::cancelled;
    if (job->result.finish != Finish::end_token || job->taken == job->request.texts.size()) {
      finished.splice(finished.end(), jobs_, job);
    }
  }
  counters_.running = std::ssize(jobs_);
  for (Job& job : finished) job.request.on_done(std::move(job.result));
}

void EmbeddingBatcher::step() {
  report();
  try {
    if (!is_idle()) compute();
  } catch (const std::bad_alloc&) {
    for (Job& job : jobs_) job.result = {{}, Finish::failed, "out of memory"};
  }
  report();
}

}  // namespace puna
