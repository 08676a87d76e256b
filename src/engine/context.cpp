#include "engine/context.h"

#include <algorithm>
#include <set>

#include "backends/cpu/cpu.h"
#include "backends/reference/reference.h"
#include "base/error.h"
#include "base/numbers.h"
#include "base/resources.h"
#include "engine/scheduler.h"

namespace puna {

Context::Context(const RecordedModel& model, const ContextOptions& options)
    : plan_(model.plan),
      isa_(cpu::choose_isa()),
      footprint_(puna::footprint(model, options)),
      budget_(divide_memory(footprint_, options)),
      pool_(options.threads > 0 ? options.threads : usable_cpus()),
      pages_(budget_.pages),
      backend_(isa_.kernels == nullptr
                   ? make_reference_backend(plan_, pool_)
                   : cpu::make_backend(plan_, *isa_.kernels, pool_, budget_.packed_weights)) {}

void Context::admit(std::span<const Feed> feeds) const {
  std::set<const Sequence*> seen;
  size_t pages = 0;
  for (const Feed& feed : feeds) {
    PUNA_ASSERT(seen.insert(feed.sequence).second && size_t(feed.wanted) <= feed.tokens.size());
    const size_t size = feed.sequence->size() + feed.tokens.size();
    if (size > size_t(context_size())) {
      fail("{} tokens do not fit the context of {}; raise -c, or use fewer", size, context_size());
    }
    for (const Token token : feed.tokens) {
      if (token < 0 || token >= vocabulary_size()) {
        fail("token id {} is outside the model's vocabulary of {}", token, vocabulary_size());
      }
    }
    pages += feed.sequence->pages_to_grow(int(feed.tokens.size()));
  }
  if (pages > pages_.available()) {
    fail(
        "the cache needs room for {} tokens, but the memory limit of {} leaves room for {}; raise "
        "--memory, "
        "or give the size with -c",
        (pages_.capacity() - pages_.available() + pages) * kPageCells, format_bytes(budget_.limit),
        pages_.capacity() * kPageCells);
  }
}

bool Context::run_step(std::span<const Feed> feeds, std::span<int> waiting, const LogitsSink& sink,
                       const std::atomic<bool>* cancel) {
  const std::vector<int> chosen = schedule(waiting, footprint_.batch_size);
  const auto chunk_of = [&](size_t i) { return feeds[i].tokens.last(waiting[i]).first(chosen[i]); };
  Step step{.cancel = cancel};
  std::vector<size_t> output_feeds;
  for (size_t i = 0; i < feeds.size(); ++i) {
    if (chosen[i] == 0) continue;
    Sequence& sequence = *feeds[i].sequence;
    sequence.make_room(chosen[i], [&](PageId from, PageId to) { backend_->copy_page(from, to); });
    step.sequences.push_back(
        {step.rows(Rows::tokens), chosen[i], sequence.size(), sequence.pages()});
    for (int j = 0; j < chosen[i]; ++j) {
      if (waiting[i] - j <= feeds[i].wanted) {
        step.outputs.push_back(step.rows(Rows::tokens));
        output_feeds.push_back(i);
      }
      step.tokens.push_back(chunk_of(i)[j]);
      step.positions.push_back(sequence.size() + j);
    }
  }

  const size_t width = vocabulary_size();
  const size_t count = step.outputs.size() * width;
  const std::span logits(logits_.reserve<float>(count), count);
  if (!backend_->run(step, logits)) {
    for (const Feed& feed : feeds) feed.sequence->truncate(feed.sequence->size());
    return false;
  }
  for (size_t i = 0; i < feeds.size(); ++i) {
    feeds[i].sequence->append(chunk_of(i));
    waiting[i] -= chosen[i];
  }
  for (size_t row = 0; row < output_feeds.size(); ++row)
    sink(output_feeds[row], logits.subspan(row * width, width));
  return true;
}

bool Context::decode(std::span<const Feed> feeds, const LogitsSink& sink,
                     const std::atomic<bool>* cancel) {
  admit(feeds);
  std::vector<int> waiting;
  for (const Feed& feed : feeds) waiting.push_back(int(feed.tokens.size()));
  while (std::any_of(waiting.begin(), waiting.end(), [](int count) { return count > 0; })) {
    if (!run_step(feeds, waiting, sink, cancel)) return false;
  }
  return true;
}

}  // namespace puna
