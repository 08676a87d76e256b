#include "engine/context.h"

#include <algorithm>
#include <deque>
#include <set>

#include "backends/cpu/cpu.h"
#include "backends/reference/reference.h"
#include "base/error.h"
#include "base/numbers.h"
#include "base/resources.h"
#include "engine/scheduler.h"

namespace puna {
namespace {

cpu::Packing packing(const ContextOptions& options, const Budget& budget) {
  if (options.weights == nullptr) return {budget.packed_weights};
  return {options.weights->is_whole ? UINT64_MAX : 0, options.weights->panels.get()};
}

}  // namespace

Context::Context(const RecordedModel& model, const ContextOptions& options, ThreadPool* threads)
    : model_(model),
      plan_(model.plan),
      isa_(cpu::choose_isa()),
      footprint_(puna::footprint(model, options)),
      budget_(divide_memory(footprint_, options)),
      own_pool_(threads != nullptr ? nullptr
                                   : std::make_unique<ThreadPool>(
                                         options.threads > 0 ? options.threads : usable_cpus())),
      pool_(threads != nullptr ? *threads : *own_pool_),
      backend_(isa_.kernels == nullptr
                   ? make_reference_backend(plan_, pool_)
                   : cpu::make_backend(plan_, *isa_.kernels, pool_, packing(options, budget_))),
      pages_(plan_.streams, budget_.cache, backend_->pages()) {
  if (options.fits_context_to_cache) {
    footprint_.context_size = footprint_.longest_sequence(budget_.cache);
  }
}

Sequence Context::new_sequence(std::span<const float> adapter_scales) {
  Sequence sequence(pages_);
  sequence.adapter_scales = plan_.adapter_scales(adapter_scales);
  return sequence;
}

void Context::check(const Feed& feed, Role role) const {
  const Entry& entry = plan_.entries.at(role);
  PUNA_ASSERT(size_t(feed.wanted) <= feed.tokens.size() &&
              (feed.wanted == 0 || entry.result != kNoValue));
  PUNA_ASSERT(feed.types.empty() || feed.types.size() == feed.tokens.size());
  const Sequence& sequence = *feed.sequence;
  const size_t size = sequence.size() - sequence.prefix_size + feed.tokens.size();
  if (size > size_t(context_size())) {
    fail<NoRoom>("{} tokens do not fit the context of {}; raise -c, or use fewer", size,
                 context_size());
  }
  if (entry.is_bidirectional && sequence.size() > 0) {
    fail("this model reads a text in both directions, so it cannot add to one");
  }
  if (role == Role::main && plan_.entries.contains(Role::encoder) && sequence.prefix_size == 0) {
    fail("this model's decoder needs a text from its encoder first");
  }
  if (!feed.embeddings.empty() &&
      feed.embeddings.size() != feed.tokens.size() * entry.embedding_width) {
    fail("{} numbers are not {} embeddings of {}", feed.embeddings.size(), feed.tokens.size(),
         entry.embedding_width);
  }
  for (const Token token : feed.tokens) {
    if (feed.embeddings.empty() ? token < 0 || token >= entry.vocabulary : token != kEmbedded) {
      fail("token id {} is outside the model's vocabulary of {}", token, entry.vocabulary);
    }
  }
}

uint64_t Context::bytes_held_after(std::span<const Feed> feeds, Role role,
                                   bool slides_windows) const {
  std::vector<size_t> pages(plan_.streams.size());
  for (const Feed& feed : feeds) {
    const auto count = int(feed.tokens.size());
    feed.sequence->pages().add_demand(
        count,
        plan_.entries.at(role).is_bidirectional || !slides_windows ? count : footprint_.batch_size,
        pages);
  }
  return pages_.held_bytes() + pages_.bytes_of(pages);
}

void Context::require_room(uint64_t needed) const {
  if (needed <= pages_.limit()) return;
  fail<NoRoom>(
      "the cache needs {}, but the memory limit of {} leaves it {}; raise --memory, or give the "
      "size with -c",
      format_bytes(needed), format_bytes(budget_.limit), format_bytes(pages_.limit()));
}

void Context::add_chunk(const Feed& feed, int first, int count, Step& step) {
  Sequence& sequence = *feed.sequence;
  const int first_cell = sequence.size();
  sequence.append(feed.tokens.subspan(first, count));
  step.sequences.push_back({step.rows(Rows::tokens), count, first_cell, sequence.pages().tables(),
                            sequence.prefix_size});
  const size_t width = plan_.entries.at(step.role).embedding_width;
  for (int i = first, cell = first_cell; i < first + count; ++i, ++cell) {
    const int result = feed.wanted - (int(feed.tokens.size()) - i);
    if (result >= 0 && (feed.left_out.empty() || feed.left_out[result] == 0)) {
      step.outputs.push_back(step.rows(Rows::tokens));
    }
    step.tokens.push_back(
        {.token = std::max(feed.tokens[i], 0),
         .position = cell - sequence.prefix_size + sequence.position_offset,
         .type = feed.types.empty() ? 0 : feed.types[i],
         .is_long = sequence.is_long,
         .embedding = feed.embeddings.empty() ? nullptr : &feed.embeddings[i * width],
         .earlier = sequence.tokens().first(cell),
         .adapter_scales = sequence.adapter_scales});
  }
}

std::span<const float> Context::run(const Step& step, bool& finished) {
  const size_t count = step.outputs.size() * plan_.result_width(step.role);
  const std::span result(results_.reserve<float>(count), count);
  finished = backend_->run(step, result);
  return result;
}

bool Context::run_step(std::span<const Feed> feeds, std::span<int> waiting, const ResultSink& sink,
                       const DecodeOptions& options) {
  if (options.cancel && options.cancel()) return false;
  const std::vector<int> chosen =
      schedule(waiting, footprint_.batch_size, plan_.entries.at(options.role).is_bidirectional);
  // A step that stops part way costs a sequence its recurrent state, so a short one ends.
  const bool is_short = *std::max_element(chosen.begin(), chosen.end()) == 1;
  Step step{.role = options.role,
            .cancel = is_short && !options.caller_undoes ? nullptr : options.cancel,
            .saved = options.saved};
  std::vector<int> sizes;
  for (const Feed& feed : feeds) sizes.push_back(feed.sequence->size());
  const auto take_back = [&] {
    if (options.caller_undoes) return;
    for (size_t i = 0; i < feeds.size(); ++i) feeds[i].sequence->rewind(sizes[i]);
  };

  std::vector<size_t> output_feeds;
  std::span<const float> results;
  bool finished = false;
  try {
    for (size_t i = 0; i < feeds.size(); ++i) {
      if (chosen[i] > 0) {
        add_chunk(feeds[i], int(feeds[i].tokens.size()) - waiting[i], chosen[i], step);
      }
      output_feeds.resize(step.outputs.size(), i);
    }
    results = run(step, finished);
  } catch (...) {
    take_back();
    throw;
  }
  if (!finished) {
    take_back();
    return false;
  }

  for (size_t i = 0; i < feeds.size(); ++i) {
    Sequence& sequence = *feeds[i].sequence;
    if (options.slides_windows) sequence.slide_windows();
    if (options.role == Role::encoder) sequence.prefix_size = sequence.size();
    waiting[i] -= chosen[i];
  }
  const size_t width = plan_.result_width(options.role);
  for (size_t row = 0; row < output_feeds.size(); ++row) {
    sink(output_feeds[row], results.subspan(row * width, width));
  }
  return true;
}

bool Context::decode(std::span<const Feed> feeds, const ResultSink& sink,
                     const DecodeOptions& options) {
  std::set<const Sequence*> seen;
  for (const Feed& feed : feeds) {
    PUNA_ASSERT(seen.insert(feed.sequence).second);
    check(feed, options.role);
  }

  std::vector<Feed> work(feeds.begin(), feeds.end());
  std::deque<std::vector<Token>> whole_texts;
  std::vector<int> waiting;
  for (Feed& feed : work) {
    Sequence& sequence = *feed.sequence;
    const size_t size = sequence.size() + feed.tokens.size() + feed.to_follow;
    const bool is_long = plan_.is_long(size);
    if (is_long != sequence.is_long && sequence.size() > 0) {
      std::vector<Token>& whole =
          whole_texts.emplace_back(sequence.tokens().begin(), sequence.tokens().end());
      whole.insert(whole.end(), feed.tokens.begin(), feed.tokens.end());
      if (std::ranges::count(whole, kEmbedded) > 0) {
        fail(
            "past {} tokens this model computes its sequence anew, which it cannot do for "
            "embeddings",
            plan_.long_after);
      }
      feed = {.sequence = feed.sequence,
              .tokens = whole,
              .wanted = feed.wanted,
              .left_out = feed.left_out};
      sequence.rewind(0);
    }
    sequence.is_long = is_long;
    waiting.push_back(int(feed.tokens.size()));
  }
  require_room(bytes_held_after(work, options.role, options.slides_windows));
  while (std::any_of(waiting.begin(), waiting.end(), [](int count) { return count > 0; })) {
    if (!run_step(work, waiting, sink, options)) return false;
  }
  return true;
}

std::span<const float> Context::run_head(std::span<const float> embeddings,
                                         std::span<const Sequence> sequences) {
  const size_t width = plan_.entries.at(Role::head).embedding_width;
  PUNA_ASSERT(embeddings.size() % width == 0);
  Step step{.role = Role::head};
  for (size_t at = 0; at < embeddings.size(); at += width) {
    step.outputs.push_back(step.rows(Rows::tokens));
    step.tokens.push_back({.embedding = &embeddings[at]});
    if (!sequences.empty())
      step.tokens.back().adapter_scales = sequences[at / width].adapter_scales;
  }
  bool finished = false;
  return run(step, finished);
}

}  // namespace puna
