#include "runtime/context/context.h"

#include <algorithm>
#include <set>

#include "base/clock.h"
#include "base/numbers.h"
#include "base/os/thread_placement.h"
#include "runtime/placement/cluster.h"
#include "runtime/placement/local_backend.h"
#include "runtime/placement/placement.h"

namespace puna {

namespace {

int threads_for(const ContextOptions& options) {
  if (options.threads > 0) return options.threads;
  return options.cluster != nullptr ? options.cluster->usual_threads() : default_threads();
}

const Plan& checked_plan(const RecordedModel& model) {
  model.files.check();
  return model.plan;
}

}  // namespace

std::vector<int> tokens_in_next_step(std::span<const int> waiting, int budget, bool whole) {
  int left = budget;
  std::vector<int> chosen(waiting.size());
  for (const bool decoding : {true, false}) {
    for (size_t i = 0; i < waiting.size(); ++i) {
      if ((waiting[i] == 1) != decoding) continue;
      chosen[i] = !whole                                 ? std::min(waiting[i], left)
                  : waiting[i] <= left || left == budget ? waiting[i]
                                                         : 0;
      left -= chosen[i];
    }
  }
  return chosen;
}

Context::Context(const RecordedModel& model, const ContextOptions& options, ThreadPool* threads)
    : model_(model),
      plan_(checked_plan(model)),
      isa_(cpu_device().description()),
      footprint_(puna::footprint(model, options)),
      budget_(divide_memory(footprint_, options)),
      own_pool_(threads != nullptr ? nullptr : std::make_unique<ThreadPool>(threads_for(options))),
      pool_(threads != nullptr ? *threads : *own_pool_),
      backend_(options.cluster != nullptr ? options.cluster->load(options, pool_)
                                          : make_local_backend(options, budget_, pool_)),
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

void Context::check_tokens(std::span<const Token> tokens, Role role) const {
  const int vocabulary = plan_.entries.at(role).vocabulary;
  for (const Token token : tokens) {
    if (token < 0 || token >= vocabulary)
      fail("token id {} is outside the model's vocabulary of {}", token, vocabulary);
  }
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
  if (feed.embeddings.empty()) check_tokens(feed.tokens, role);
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
  if (is_bound_by_gpu(budget_)) {
    fail<NoRoom>("the cache needs {}, but the GPU leaves it {}; give the size with -c, {}",
                 format_bytes(needed), format_bytes(pages_.limit()), kRoomOnGpu);
  }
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

std::span<const float> Context::run(const Step& step) {
  const size_t count = step.outputs.size() * plan_.result_width(step.role);
  const std::span result(results_.reserve<float>(count), count);
  model_.files.check();
  backend_->run(step, result);
  model_.files.check();
  return result;
}

bool Context::submit_step(std::span<const Feed> feeds, std::span<int> waiting,
                          const ResultSink& sink, const DecodeOptions& options) {
  if (options.cancel && options.cancel()) return false;
  model_.files.check();
  const Clock::time_point start = Clock::now();
  const std::vector<int> chosen = tokens_in_next_step(
      waiting, footprint_.batch_size, plan_.entries.at(options.role).is_bidirectional);
  // A step that stops part way costs a sequence its recurrent state, so a decode step runs on.
  const bool is_short = *std::max_element(chosen.begin(), chosen.end()) == 1;
  Step step{.role = options.role,
            .cancel = is_short && !options.caller_undoes ? nullptr : options.cancel,
            .saved = options.saved};
  StepInFlight started{.sink = sink,
                       .is_sink_parallel = options.is_sink_parallel,
                       .width = size_t(plan_.result_width(options.role))};
  for (size_t i = 0; i < feeds.size() && !options.caller_undoes; ++i) {
    started.sizes_before.emplace_back(feeds[i].sequence, feeds[i].sequence->size());
  }
  if (!spare_results_.empty()) {
    started.results = std::move(spare_results_.back());
    spare_results_.pop_back();
  }

  StepInFlight& own = in_flight_.emplace_back(std::move(started));
  const auto give_up = [&] {
    own.roll_back();
    in_flight_.pop_back();
  };
  bool is_whole = false;
  try {
    for (size_t i = 0; i < feeds.size(); ++i) {
      if (chosen[i] > 0) {
        add_chunk(feeds[i], int(feeds[i].tokens.size()) - waiting[i], chosen[i], step);
      }
      own.output_feeds.resize(step.outputs.size(), i);
    }
    const size_t count = step.outputs.size() * own.width;
    is_whole = backend_->start(step, {own.results.reserve<float>(count), count});
  } catch (...) {
    give_up();
    throw;
  }
  if (!is_whole) {
    give_up();
    return false;
  }
  // The caller may cache the step's pages as soon as this returns.
  model_.files.check();

  for (size_t i = 0; i < feeds.size(); ++i) {
    Sequence& sequence = *feeds[i].sequence;
    if (options.slides_windows) sequence.slide_windows();
    if (options.role == Role::encoder) sequence.prefix_size = sequence.size();
    waiting[i] -= chosen[i];
  }
  if (std::ranges::max(waiting) == 0) own.on_complete = options.on_complete;
  busy_seconds_ += seconds_since(start);
  return true;
}

void Context::StepInFlight::roll_back() const {
  for (const auto& [sequence, size] : sizes_before) sequence->rewind(size);
}

void Context::deliver(StepInFlight& step) {
  const std::vector<size_t>& feeds = step.output_feeds;
  const float* rows = step.results.reserve<float>(0);
  const auto deliver_rows = [&](size_t begin, size_t end) {
    for (size_t i = begin; i < end; ++i) step.sink(feeds[i], {rows + i * step.width, step.width});
  };
  if (!step.is_sink_parallel || feeds.empty() || feeds.front() == feeds.back()) {
    return deliver_rows(0, feeds.size());
  }
  std::vector<size_t> starts = {0};  // of each feed's rows
  for (size_t i = 1; i <= feeds.size(); ++i) {
    if (i == feeds.size() || feeds[i] != feeds[i - 1]) starts.push_back(i);
  }
  is_delivering_in_parallel_ = true;
  try {
    pool_.run(int(starts.size()) - 1,
              [&](int i, int /*thread*/) { deliver_rows(starts[i], starts[i + 1]); });
  } catch (...) {
    is_delivering_in_parallel_ = false;
    throw;
  }
  is_delivering_in_parallel_ = false;
}

void Context::complete_oldest(bool delivers) {
  const Clock::time_point start = Clock::now();
  StepInFlight step = std::move(in_flight_.front());
  in_flight_.pop_front();
  try {
    backend_->finish();
    model_.files.check();
  } catch (...) {
    step.roll_back();
    throw;
  }
  if (delivers) deliver(step);
  spare_results_.push_back(std::move(step.results));
  busy_seconds_ += seconds_since(start);
  if (!step.on_complete) return;
  const double seconds = std::exchange(busy_seconds_, 0);
  if (delivers) step.on_complete(seconds);
}

void Context::complete_steps(int left) {
  while (steps_in_flight() > left) complete_oldest(true);
}

void Context::abandon() noexcept {
  while (!in_flight_.empty()) {
    try {
      complete_oldest(false);
    } catch (const std::exception&) {
      // The step has been rolled back, and the caller has an earlier error to report.
    }
  }
}

bool Context::decode(std::span<const Feed> feeds, const ResultSink& sink,
                     const DecodeOptions& options) {
  try {
    // By reference, since a sink may keep a count.
    const bool is_whole = submit(feeds, std::cref(sink), options);
    complete_steps();
    return is_whole;
  } catch (...) {
    abandon();
    throw;
  }
}

bool Context::submit(std::span<const Feed> feeds, const ResultSink& sink,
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
    // LongRoPE changes its frequencies past `long_after`, so all of the sequence is computed
    // again.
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
    // Each later stage may have a step waiting, besides the one that it works on.
    complete_steps(2 * (backend_->stages() - 1));
    if (!submit_step(work, waiting, sink, options)) return false;
  }
  return true;
}

std::vector<float> Context::apply_head(std::vector<float> pooled,
                                       std::span<const std::span<const float>> adapter_scales) {
  if (!plan_.entries.contains(Role::head)) return pooled;
  complete_steps();
  const size_t width = plan_.entries.at(Role::head).embedding_width;
  PUNA_ASSERT(pooled.size() == width * adapter_scales.size());
  Step step{.role = Role::head};
  for (size_t i = 0; i < adapter_scales.size(); ++i) {
    step.outputs.push_back(int(i));
    step.tokens.push_back({.embedding = &pooled[i * width], .adapter_scales = adapter_scales[i]});
  }
  const std::span<const float> result = run(step);
  return {result.begin(), result.end()};
}

}  // namespace puna
