#include "engine/batcher.h"

#include <algorithm>
#include <cmath>

namespace puna {
namespace {

// A row of logits is large, so a prompt that wants them all goes in small chunks.
constexpr int kMostScoredRows = 64;

bool is_replying(const Job& job) { return job.has_replied() && job.to_compute() == 1; }

// A job is let in only if it has room for the first of its reply too.
int tokens_soon(const Job& job) {
  return job.to_compute() + std::min(job.to_generate(), kPageCells);
}

}  // namespace

Batcher::Batcher(Context& context, const Tokenizer& tokenizer, const BatcherOptions& options)
    : context_(context),
      tokenizer_(tokenizer),
      options_(options),
      counters_(options.counters != nullptr ? *options.counters : own_counters_),
      sharing_(context, tokenizer, options.sharing),
      speculator_(context, options.drafts) {}

std::list<Job> Batcher::prepare(Generation request) const {
  check_settings(request.options.sampler);
  check_stops(request.options.stops);
  request.options.adapter_scales = context_.plan().adapter_scales(request.options.adapter_scales);
  const auto shared = std::make_shared<const Generation>(std::move(request));
  std::list<Job> jobs;
  for (size_t i = 0; i < shared->prompts.size(); ++i) {
    jobs.emplace_back(shared, i, context_.model(), tokenizer_, context_.context_size());
  }
  return jobs;
}

int Batcher::replies() const { return int(std::ranges::count_if(running_, is_replying)); }

bool Batcher::has_room(const Job& job, const PrefixSharing::Start& start) {
  const PagePool& pool = context_.pages();
  std::vector<size_t> promised(pool.streams().size());
  for (const Job& other : running_) {
    other.sequence->pages().add_demand(tokens_soon(other), context_.footprint().batch_size,
                                       promised);
  }
  return pool.busy_bytes() + pool.bytes_of(promised) +
             context_.footprint().cache(tokens_soon(job)) <=
         pool.limit() + sharing_.cache().busy_bytes(start.prefix, start.match.cells);
}

bool Batcher::try_to_start(std::list<Job>::iterator job, double seconds) {
  const std::optional<PrefixSharing::Start> start = sharing_.find_start(*job, running_);
  if (!start) return true;
  if (!running_.empty() && !has_room(*job, *start)) return false;
  if (!sharing_.cache().fetch(start->prefix, start->match.cells, seconds)) return false;
  counters_.cached_tokens += job->start(sharing_.cache().resume(start->prefix, start->match.cells));
  job->sequence->is_long = context_.plan().is_long(job->tokens().size());
  job->sequence->adapter_scales = job->request().options.adapter_scales;
  sharing_.add_marks(*job, *start);
  running_.splice(running_.end(), waiting_, job);
  return true;
}

// In order of arrival, but every request gets one seat before any gets another.
void Batcher::admit() {
  const Clock::time_point began = Clock::now();
  for (const bool first_seats : {true, false}) {
    for (auto next = waiting_.begin();
         next != waiting_.end() && std::ssize(running_) < options_.parallel;) {
      const auto job = next++;
      const auto is_of_it = [&](const Job& other) { return &other.request() == &job->request(); };
      if (job->is_finished() || !job->awaited.expired() ||
          (first_seats && std::ranges::any_of(running_, is_of_it))) {
        continue;
      }
      try {
        if (!try_to_start(job, pacer_.spare_seconds(replies()) - seconds_since(began))) return;
      } catch (const std::exception& error) {
        job->finish(Finish::failed, error.what());
      }
    }
  }
}

// What it has computed stays in the cache for as long as there is room.
void Batcher::pause(std::list<Job>::iterator job) {
  sharing_.keep_all(*job);
  job->sequence.reset();
  job->guesser.reset();
  job->marks.clear();
  waiting_.splice(waiting_.begin(), running_, job);
}

std::vector<Batcher::Chunk> Batcher::choose_chunks() {
  std::vector<Chunk> chunks;
  for (Job& job : running_) {
    if (context_.model().has_encoder() && job.sequence->size() == 0) {
      return {{&job, job.prompt_size()}};
    }
    if (is_replying(job)) chunks.push_back({&job, 1});
  }
  add_prompt_chunks(chunks);
  return chunks;
}

// The oldest prompt gets half of the step, and the shortest come first for the rest. So a short
// request does not wait for a long one, and a long one is never starved.
void Batcher::add_prompt_chunks(std::vector<Chunk>& chunks) {
  const Footprint& needs = context_.footprint();
  double work = options_.paces_prompts ? pacer_.allowance(int(chunks.size())) : HUGE_VAL;
  int tokens = std::max(1, needs.batch_size - int(chunks.size()));
  std::vector<Chunk> prompts;
  for (Job& job : running_) {
    if (!is_replying(job)) prompts.push_back({&job, 0});
  }
  const auto give = [&](Chunk& chunk, double share) {
    const Job& job = *chunk.job;
    const int size = job.sequence->size();
    int most = std::min(job.to_compute(), job.scores_prompt() ? kMostScoredRows : INT32_MAX);
    if (const auto mark = job.marks.upper_bound(size); mark != job.marks.end()) {
      most = std::min(most, mark->first - size);
    }
    const double cost = needs.token_cost(size);
    const double affordable = std::ceil(share * std::clamp<double>(work / cost, 0, tokens));
    const int added = std::min(most - chunk.tokens, int(affordable));
    chunk.tokens += added;
    tokens -= added;
    work -= added * cost;
  };
  if (!prompts.empty()) give(prompts[0], 0.5);
  std::ranges::stable_sort(prompts, {}, [](const Chunk& chunk) { return chunk.job->to_compute(); });
  for (Chunk& chunk : prompts) {
    give(chunk, 1);
    if (chunk.tokens > 0) chunks.push_back(chunk);
  }
}

bool Batcher::run_with_guesses() {
  std::vector<Job*> jobs;
  for (Job& job : running_) jobs.push_back(&job);
  const Clock::time_point began = Clock::now();
  const std::vector<std::span<const Token>> drafts = speculator_.draft(jobs);
  std::vector<Feed> feeds;
  int rows = 0;
  for (size_t i = 0; i < jobs.size(); ++i) {
    rows += feeds.emplace_back(Feed{&*jobs[i]->sequence, drafts[i], int(drafts[i].size())}).wanted;
  }
  // Guesses are not worth a cached prefix, unless the pool is mostly such prefixes.
  const PagePool& pool = context_.pages();
  const auto fits = [&] { return context_.bytes_held_to_try_out(feeds) <= pool.limit(); };
  const bool may_free =
      pool.busy_bytes() + (context_.bytes_held_to_try_out(feeds) - pool.held_bytes()) <=
      pool.limit() / 2;
  if (rows == std::ssize(jobs) || !(may_free ? sharing_.cache().free_until(fits) : fits()))
    return false;

  // A row counts only if its token is the one that was sampled from the row before.
  std::vector<int> kept(jobs.size());
  std::vector<int> seen(jobs.size());
  const ResultSink take = [&](size_t i, std::span<const float> logits) {
    Job& job = *jobs[i];
    const size_t size = job.tokens().size();
    if (seen[i]++ != kept[i] || job.is_finished() || job.tokens().back() != drafts[i][kept[i]])
      return;
    ++kept[i];
    job.take(int(size) - 1, logits);
    counters_.reply_tokens += int64_t(job.tokens().size() - size);
  };
  const Clock::time_point start = Clock::now();
  context_.try_out(feeds, take, kept);
  speculator_.costs().record(int(jobs.size()), rows, seconds_since(start));
  ++counters_.steps;
  counters_.sequences_in_steps += std::ssize(jobs);
  counters_.reply_seconds += seconds_since(began);
  for (size_t i = 0; i < jobs.size(); ++i) {
    Job& job = *jobs[i];
    job.count_guesses(feeds[i].wanted - 1, kept[i] - 1);
    counters_.drafts += feeds[i].wanted > 1 ? 1 : 0;
    counters_.drafted_tokens += feeds[i].wanted - 1;
    counters_.accepted_tokens += kept[i] - 1;
    counters_.longest_sequence =
        std::max<int64_t>(counters_.longest_sequence, job.sequence->size());
    sharing_.keep_progress(job);
    job.sequence->slide_windows();
  }
  return true;
}

void Batcher::compute() {
  // A prompt makes better use of a step's spare rows than guesses would.
  if (!running_.empty() && replies() == std::ssize(running_) && run_with_guesses()) return;
  while (!running_.empty()) {
    const std::vector<Chunk> chunks = choose_chunks();
    const bool encodes = context_.model().has_encoder() && chunks[0].job->sequence->size() == 0;
    const Role role = encodes ? Role::encoder : Role::main;
    std::vector<Feed> feeds;
    for (const auto& [job, tokens] : chunks) {
      const int to_follow = job->to_compute() - tokens;
      feeds.push_back({.sequence = &*job->sequence,
                       .tokens = job->tokens().subspan(job->sequence->size(), tokens),
                       .wanted = job->scores_prompt() ? tokens : int(to_follow == 0),
                       .to_follow = to_follow});
    }
    const bool fits = sharing_.cache().free_until(
        [&] { return context_.bytes_held_after(feeds, role) <= context_.pages().limit(); });
    if (fits || running_.size() == 1) return run(chunks, feeds, role);
    ++counters_.pauses;
    pause(std::prev(running_.end()));
  }
}

void Batcher::run(std::span<const Chunk> chunks, std::span<const Feed> feeds, Role role) {
  std::vector<int> positions;
  for (const Feed& feed : feeds) {
    positions.push_back(feed.sequence->size() + int(feed.tokens.size()) - feed.wanted);
  }
  std::vector<std::vector<Job>> choices(chunks.size());
  const ResultSink take = [&](size_t i, std::span<const float> logits) {
    Job& job = *chunks[i].job;
    const size_t before = job.tokens().size();
    choices[i] = job.take(positions[i]++, logits);
    counters_.reply_tokens += int64_t((job.tokens().size() - before) * (1 + choices[i].size()));
  };
  // A step that is not paced may be long, so it stops part way if nobody else is in it.
  const bool may_stop = !options_.paces_prompts && chunks.size() == 1;
  const DecodeOptions decoding{
      .role = role,
      .cancel = [&] { return may_stop && chunks[0].job->request().is_cancelled(); },
      .slides_windows = false};
  const Clock::time_point start = Clock::now();
  if (!context_.decode(feeds, take, decoding)) return;
  count(chunks, seconds_since(start));
  for (size_t i = 0; i < chunks.size(); ++i) {
    Job& job = *chunks[i].job;
    sharing_.keep_progress(job);
    job.sequence->slide_windows();
    add_choices(std::move(choices[i]), job);
  }
}

void Batcher::count(std::span<const Chunk> chunks, double seconds) {
  int replies = 0;
  int prompt_tokens = 0;
  double work = 0;
  for (const auto& [job, tokens] : chunks) {
    const int size = job->sequence->size();
    counters_.longest_sequence = std::max<int64_t>(counters_.longest_sequence, size);
    if (tokens == 1 && size > job->prompt_size()) {
      ++replies;
    } else {
      prompt_tokens += tokens;
      work += tokens * context_.footprint().token_cost(size - tokens);
    }
  }
  pacer_.record(replies, work, seconds);
  speculator_.costs().record(prompt_tokens == 0 ? replies : 0, replies, seconds);
  ++counters_.steps;
  counters_.sequences_in_steps += std::ssize(chunks);
  counters_.prompt_tokens += prompt_tokens;
  counters_.prompt_seconds += seconds * prompt_tokens / (prompt_tokens + replies);
  counters_.reply_seconds += seconds * replies / (prompt_tokens + replies);
}

void Batcher::add_choices(std::vector<Job> choices, Job& first) {
  const auto ahead_of = waiting_.begin();
  for (Job& choice : choices) {
    if (std::ssize(running_) < options_.parallel) {
      choice.start(*first.sequence);
      choice.kept = first.kept;
      running_.push_back(std::move(choice));
    } else {
      if (first.kept < first.sequence->size()) sharing_.keep_all(first);
      waiting_.insert(ahead_of, std::move(choice));
    }
  }
}

void Batcher::report() {
  std::list<Job> finished;
  for (std::list<Job>* jobs : {&running_, &waiting_}) {
    for (auto next = jobs->begin(); next != jobs->end();) {
      const auto job = next++;
      if (!job->is_finished() && job->request().is_cancelled()) job->finish(Finish::cancelled);
      if (!job->is_finished()) continue;
      try {
        sharing_.keep_all(*job);
      } catch (const std::bad_alloc&) {
        // The reply is whole without it.
      }
      job->sequence.reset();
      finished.splice(finished.end(), *jobs, job);
    }
  }
  sharing_.trim();
  counters_.running = std::ssize(running_);
  counters_.waiting = std::ssize(waiting_);
  counters_.busy_bytes = int64_t(context_.pages().busy_bytes());
  counters_.held_bytes = int64_t(context_.pages().held_bytes());
  for (std::list<Job>* jobs : {&finished, &running_, &waiting_}) {
    for (Job& job : *jobs) job.report();
  }
}

void Batcher::step() {
  report();
  try {
    for (auto next = running_.begin(); next != running_.end();) {
      const auto job = next++;
      if (job->sequence->is_long != context_.plan().is_long(job->tokens().size())) pause(job);
    }
    admit();
    counters_.running = std::ssize(running_);
    counters_.waiting = std::ssize(waiting_);
    compute();
  } catch (const std::exception& error) {
    for (Job& job : running_) {
      job.sequence.reset();  // its last cells may never have been computed
      if (!job.is_finished()) job.finish(Finish::failed, error.what());
    }
  }
  report();
}

}  // namespace puna
