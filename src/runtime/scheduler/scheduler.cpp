#include "runtime/scheduler/scheduler.h"

#include <algorithm>
#include <cmath>

#include "base/numbers.h"

namespace puna {
namespace {

// A row of logits is large, so a prompt that wants them all goes in small chunks.
constexpr int kMostScoredRows = 64;

// A short text leaves most of its page empty, so a step of them may hold this many cells a token.
constexpr int kCellsPerEmbeddedToken = 4;

// The time that a step may spend on sampling for one request, and on the first tokens of forks.
constexpr double kSamplingSeconds = 0.1;
// Verifying a draft samples about this many tokens for a reply.
constexpr int kSamplesInDraft = 4;

// A job is admitted only if the KV cache has room for the start of its reply too.
int tokens_soon(const Job& job) {
  return job.to_compute() + std::min(job.to_generate(), kPageCells);
}

}  // namespace

Scheduler::Scheduler(Context& context, const Tokenizer& tokenizer, const SchedulerOptions& options)
    : context_(context),
      tokenizer_(tokenizer),
      options_(options),
      counters_(options.counters != nullptr ? *options.counters : own_counters_),
      sharing_(context, tokenizer, options.sharing),
      speculator_(context, options.drafts, sharing_.options()) {}

std::list<Job> Scheduler::prepare(Generation request) const {
  check_settings(request.options.sampler);
  check_stops(request.options.stops);
  request.options.adapter_scales = context_.plan().adapter_scales(request.options.adapter_scales);
  const auto shared = std::make_shared<SharedRequest>();
  shared->generation = std::move(request);
  std::list<Job> jobs;
  for (size_t i = 0; i < shared->generation.prompts.size(); ++i) {
    jobs.emplace_back(shared, i, context_, tokenizer_);
  }
  return jobs;
}

// Replies wait in order of arrival. Requests for embeddings take turns, a text at a time, so that a
// large one holds up no other.
void Scheduler::add(std::list<Job> jobs) {
  if (jobs.empty()) return;
  requests_.push_back(jobs.front().shared_request());
  if (context_.model().embeds()) {
    int64_t turn = waiting_.empty() ? 0 : waiting_.front().turn;
    for (Job& job : jobs) job.turn = turn++;
  }
  waiting_.merge(jobs, [](const Job& one, const Job& other) { return one.turn < other.turn; });
}

int Scheduler::decoding_jobs() const {
  return int(std::ranges::count_if(running_, &Job::is_decoding));
}

int Scheduler::slots_held(const Generation& request) const {
  return int(
      std::ranges::count_if(running_, [&](const Job& job) { return &job.request() == &request; }));
}

bool Scheduler::samples_too_long(const Job& job, int slots) const {
  return options_.paces_prompts && slots * job.sampling_seconds() > kSamplingSeconds;
}

bool Scheduler::has_time_for(const Job& job) const {
  if (job.sampling_seconds() == 0) return true;  // the request has not sampled yet
  // A fork holds its prompt's logits, so no more are made while some wait for time.
  if ((job.is_fork() || job.will_fork()) && forking_seconds_ > kSamplingSeconds) return false;
  return !samples_too_long(job, slots_held(job.request()));
}

// A text is embedded whole, so as many start as fill one step.
bool Scheduler::has_free_slot(const Job& job) const {
  if (!context_.model().embeds()) return std::ssize(running_) < options_.parallel;
  int64_t tokens = 0;
  int64_t cells = 0;
  for (const Job& other : running_) {
    tokens += other.to_compute();
    cells += other.is_in_flight() ? 0 : round_up(std::max(1, other.to_compute()), kPageCells);
  }
  const int64_t batch_size = context_.footprint().batch_size;
  return cells == 0 || (tokens + job.to_compute() <= batch_size &&
                        cells + job.to_compute() <= kCellsPerEmbeddedToken * batch_size);
}

bool Scheduler::has_room(const Job& job, const PrefixSharing::Start& start) {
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

bool Scheduler::give_cached_prefix(Job& job, double seconds) {
  const std::optional<PrefixSharing::Start> start = sharing_.find_start(job, running_);
  if (!start) return true;
  if (!running_.empty() && !has_room(job, *start)) return false;
  if (!sharing_.cache().fetch(start->prefix, start->match.cells, seconds)) return false;
  counters_.cached_tokens += job.start(sharing_.cache().resume(start->prefix, start->match.cells));
  sharing_.plan_snapshots(job, *start);
  return true;
}

bool Scheduler::start_next(std::list<Job>::iterator& next,
                           const std::function<bool(Job&)>& give_prefix) {
  const auto job = next;
  if (job->is_fork()) {
    const Clock::time_point began = Clock::now();
    waiting_.splice(std::next(job),
                    job->begin_choice(context_.idle_pool()));  // the fork for the other choices
    forking_seconds_ += seconds_since(began);
    queue_has_events_ = true;
  }
  ++next;
  try {
    if (!job->is_finished() && !give_prefix(*job)) return false;
  } catch (const std::exception& error) {
    job->finish(Finish::failed, error.what());
    queue_has_events_ = true;
  }
  if (job->sequence && !job->is_finished()) running_.splice(running_.end(), waiting_, job);
  return true;
}

// A request that holds several slots gives one up to a request that has none. It also gives up
// those that it has no time to sample for, by a margin, so that they do not come and go.
void Scheduler::reclaim_slots() {
  if (context_.model().embeds()) return;
  const auto lacks_slot = [&](const Job& job) {
    return job.awaited_snapshot.expired() && slots_held(job.request()) == 0;
  };
  bool is_needed =
      std::ssize(running_) >= options_.parallel && std::ranges::any_of(waiting_, lacks_slot);
  for (auto after = running_.end(); after != running_.begin();) {
    const auto job = std::prev(after);
    const int slots = slots_held(job->request());
    if (slots > 1 && !job->is_in_flight() && (is_needed || samples_too_long(*job, slots / 4))) {
      preempt(job);
      is_needed = false;
    } else {
      after = job;
    }
  }
}

// Jobs start in the queue's order, but every request gets one slot before any gets a second.
void Scheduler::admit() {
  const Clock::time_point began = Clock::now();
  const auto from_cache = [&](Job& job) {
    return give_cached_prefix(job, pacer_.spare_seconds(decoding_jobs()) - seconds_since(began));
  };
  for (const bool first_slots : {true, false}) {
    if (first_slots && context_.model().embeds()) continue;  // their queue has them take turns
    for (auto next = waiting_.begin(); next != waiting_.end() && has_free_slot(*next);) {
      if (next->is_finished() || !next->awaited_snapshot.expired() ||
          (first_slots && slots_held(next->request()) > 0) || !has_time_for(*next)) {
        ++next;
      } else if (!start_next(next, from_cache)) {
        return;
      }
    }
  }
}

// The job's KV cache goes to the prefix cache, where it stays for as long as there is room.
void Scheduler::preempt(std::list<Job>::iterator job) {
  ++counters_.preemptions;
  queue_has_events_ = true;
  sharing_.keep_all(*job);
  job->sequence.reset();
  job->drafters.reset();
  job->snapshots.clear();
  waiting_.splice(waiting_.begin(), running_, job);
}

std::vector<Scheduler::Chunk> Scheduler::schedule() {
  const RecordedModel& model = context_.model();
  // Each stage of a pipelined back end should have its share of the decoding jobs.
  const int most = divide_up(decoding_jobs(), context_.backend().stages());
  std::vector<Chunk> chunks;
  for (Job& job : running_) {
    if (model.embeds()) {
      if (job.to_compute() > 0) chunks.push_back({&job, job.to_compute()});
    } else if (model.has_encoder() && job.sequence->size() == 0) {
      chunks.clear();  // an encoder's text has a batch to itself
      chunks.push_back({&job, job.prompt_size()});
      return chunks;
    } else if (job.is_decoding() && !job.is_in_flight() && std::ssize(chunks) < most) {
      chunks.push_back({&job, 1});
    }
  }
  if (!model.embeds()) add_prefill_chunks(chunks);
  return chunks;
}

// Chunked prefill. The oldest prompt gets half of the step, and the shortest come first for the
// rest. So a short request does not wait for a long one, and a long one is never starved.
void Scheduler::add_prefill_chunks(std::vector<Chunk>& chunks) {
  const Footprint& needs = context_.footprint();
  double work = options_.paces_prompts ? pacer_.allowance(decoding_jobs()) : HUGE_VAL;
  int tokens = std::max(1, needs.batch_size - int(chunks.size()));
  std::vector<Chunk> prompts;
  for (Job& job : running_) {
    if (!job.is_decoding() && job.to_compute() > 0) prompts.push_back({&job, 0});
  }
  const auto give = [&](Chunk& chunk, double share) {
    const Job& job = *chunk.job;
    const int size = job.sequence->size();
    int most = std::min(job.to_compute(), job.scores_prompt() ? kMostScoredRows : INT32_MAX);
    if (const auto next = job.snapshots.upper_bound(size); next != job.snapshots.end()) {
      most = std::min(most, next->first - size);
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
    if (chunk.tokens > 0) chunks.push_back(std::move(chunk));
  }
}

void Scheduler::compute() {
  const int stages = context_.backend().stages();
  // A step's spare rows serve a prefill better than draft tokens, and a pipeline's idle stages
  // serve other replies better.
  const auto is_slow = [&](const Job& job) { return samples_too_long(job, kSamplesInDraft); };
  const bool may_draft = context_.steps_in_flight() == 0 &&
                         std::ranges::none_of(running_, is_slow) &&
                         decoding_jobs() == std::ssize(running_) &&
                         (stages == 1 ? !running_.empty() : running_.size() == 1);
  if (may_draft && draft_and_verify()) return;
  const auto complete_one = [&] {
    context_.complete_steps(std::max(0, context_.steps_in_flight() - 1));
  };
  submit_next_batch() ? context_.complete_steps(stages - 1) : complete_one();
  const auto cannot_leave = [](const Job& job) {
    return job.is_in_flight() && (job.is_finished() || job.request().is_cancelled());
  };
  while (std::ranges::any_of(running_, cannot_leave)) complete_one();
}

bool Scheduler::submit_next_batch() {
  while (true) {
    std::vector<Chunk> chunks = schedule();
    if (chunks.empty()) return false;
    const bool encodes = context_.model().has_encoder() && chunks[0].job->sequence->size() == 0;
    const Role role = encodes ? Role::encoder : Role::main;
    std::vector<Feed> feeds;
    for (Chunk& chunk : chunks) {
      chunk.end = chunk.job->sequence->size() + chunk.tokens;
      chunk.position = chunk.end - feeds.emplace_back(chunk.job->feed(chunk.tokens)).wanted;
    }
    const bool fits = sharing_.cache().evict_until(
        [&] { return context_.bytes_held_after(feeds, role) <= context_.pages().limit(); });
    if (fits || running_.size() == 1) return submit(std::move(chunks), feeds, role);
    if (context_.steps_in_flight() > 0) return false;
    preempt(std::prev(running_.end()));
  }
}

bool Scheduler::submit(std::vector<Chunk> chunks, std::span<const Feed> feeds, Role role) {
  // The context's steps in flight own the batch, through these two callbacks.
  const auto batch = std::make_shared<std::vector<Chunk>>(std::move(chunks));
  // Runs for several jobs at once, on the pool: all that jobs share needs a lock here.
  const ResultSink take = [this, batch](size_t i, std::span<const float> result) {
    Chunk& chunk = (*batch)[i];
    if (chunk.job->has_replied()) speculator_.learn(*chunk.job, chunk.job->tokens(), result);
    chunk.forks = chunk.job->take(chunk.position++, result, context_.idle_pool());
  };
  const auto complete = [this, batch](double seconds) {
    count(*batch, seconds);
    for (Chunk& chunk : *batch) add_forks(chunk);
  };
  // An unpaced step may be long, so it can be cancelled part way if it has only one job.
  const bool may_stop = !options_.paces_prompts && batch->size() == 1;
  const auto cancel = [&] { return may_stop && batch->front().job->request().is_cancelled(); };
  // An embedding's text may take many steps, and the prefix cache needs none of its pages.
  const bool slides_windows = context_.model().embeds();
  if (!context_.submit(feeds, take,
                       {.role = role,
                        .cancel = cancel,
                        .slides_windows = slides_windows,
                        .is_sink_parallel = !context_.model().embeds(),
                        .on_complete = complete})) {
    context_.complete_steps();  // those that were submitted before the cancelled one
    return false;
  }
  for (const Chunk& chunk : *batch) {
    chunk.job->batch = batch;
    sharing_.keep_progress(*chunk.job);
    chunk.job->sequence->slide_windows();
  }
  return true;
}

bool Scheduler::draft_and_verify() {
  std::vector<Job*> jobs;
  for (Job& job : running_) jobs.push_back(&job);
  const Clock::time_point began = Clock::now();
  const std::vector<std::span<const Token>> drafts = speculator_.draft(jobs);
  std::vector<Feed> feeds;
  int draft_tokens = 0;
  for (size_t i = 0; i < jobs.size(); ++i) {
    feeds.push_back({&*jobs[i]->sequence, drafts[i], int(drafts[i].size())});
    draft_tokens += feeds[i].wanted - 1;
  }
  // Draft tokens are not worth evicting a cached prefix, unless most of the KV cache is prefixes.
  const PagePool& pool = context_.pages();
  const auto fits = [&] { return context_.bytes_held_to_verify(feeds) <= pool.limit(); };
  const bool may_evict =
      pool.busy_bytes() + (context_.bytes_held_to_verify(feeds) - pool.held_bytes()) <=
      pool.limit() / 2;
  if (draft_tokens == 0 || !(may_evict ? sharing_.cache().evict_until(fits) : fits())) return false;

  // A draft token is accepted only if it is the token that was sampled from the row before.
  std::vector<int> accepted(jobs.size());
  std::vector<int> seen(jobs.size());
  // Runs for several jobs at once, as in `submit`.
  const ResultSink take = [&](size_t i, std::span<const float> logits) {
    Job& job = *jobs[i];
    const int row = seen[i]++;
    if (job.is_finished()) return;
    const bool is_rejected = row != accepted[i] || job.tokens().back() != drafts[i][row];
    const size_t context_size = job.tokens().size() - accepted[i] + row;
    speculator_.learn(job, job.drafters->text().first(context_size), logits, is_rejected);
    if (is_rejected) return;
    ++accepted[i];
    job.take(int(job.tokens().size()) - 1, logits, context_.idle_pool());
  };
  counters_.reply_seconds += seconds_since(began);
  const Clock::time_point start = Clock::now();
  context_.verify(feeds, take, accepted);
  const double seconds = seconds_since(start);
  std::vector<Chunk> chunks;
  for (size_t i = 0; i < jobs.size(); ++i) {
    Job& job = *jobs[i];
    chunks.push_back({&job, 1, job.sequence->size()});
    job.count_drafts(feeds[i].wanted - 1, accepted[i] - 1);
    counters_.drafts += feeds[i].wanted > 1 ? 1 : 0;
    counters_.accepted_tokens += accepted[i] - 1;
    sharing_.keep_progress(job);
    job.sequence->slide_windows();
  }
  count(chunks, seconds, draft_tokens);
  return true;
}

void Scheduler::count(std::span<const Chunk> chunks, double seconds, int draft_tokens) {
  int decoded = 0;
  int prefilled = 0;
  double prefill_work = 0;
  for (const Chunk& chunk : chunks) {
    counters_.longest_sequence = std::max<int64_t>(counters_.longest_sequence, chunk.end);
    if (chunk.tokens == 1 && chunk.end > chunk.job->prompt_size()) {
      ++decoded;
    } else {
      prefilled += chunk.tokens;
      prefill_work += chunk.tokens * context_.footprint().token_cost(chunk.end - chunk.tokens);
    }
  }
  if (draft_tokens == 0) pacer_.record(decoding_jobs(), prefill_work, seconds);
  speculator_.record_step(prefilled == 0 ? decoded : 0, decoded + draft_tokens, seconds);
  ++counters_.steps;
  counters_.sequences_in_steps += std::ssize(chunks);
  counters_.drafted_tokens += draft_tokens;
  counters_.prompt_tokens += prefilled;
  counters_.prompt_seconds += seconds * prefilled / (prefilled + decoded);
  counters_.reply_seconds += seconds * decoded / (prefilled + decoded);
}

// A prompt's other choices share its KV cache: at once if there is a slot, else by the prefix
// cache.
void Scheduler::add_forks(Chunk& chunk) {
  Job& first = *chunk.job;
  const auto end = waiting_.begin();
  waiting_.splice(end, chunk.forks);
  const auto from_first = [&](Job& job) {
    job.start(*first.sequence);
    job.cached_size = first.cached_size;
    return true;
  };
  auto next = waiting_.begin();
  while (next != end && has_free_slot(*next) && has_time_for(*next)) start_next(next, from_first);
  if (next != end && first.cached_size < first.sequence->size()) sharing_.keep_all(first);
}

// Pools the oldest texts that are computed, and takes them through the model's head together.
void Scheduler::finish_embeddings() {
  std::vector<float> rows;
  std::vector<std::span<const float>> scales;
  for (Job& job : running_) {
    if (job.to_compute() > 0 || job.is_in_flight()) break;
    job.append_pooled(rows);
    scales.emplace_back(job.sequence->adapter_scales);
  }
  if (scales.empty()) return;
  rows = context_.apply_head(std::move(rows), scales);
  const size_t width = rows.size() / scales.size();
  auto job = running_.begin();
  for (size_t at = 0; at < rows.size(); at += width)
    (job++)->finish_with_embedding(std::span(rows).subspan(at, width));
}

void Scheduler::report() {
  // Thousands of texts may wait, so the queue is walked only if one of them can have an event.
  std::erase_if(requests_, [](const auto& request) { return request.expired(); });
  const auto is_cancelled = [](const auto& request) {
    return request.lock()->generation.is_cancelled();
  };
  std::vector<std::list<Job>*> lists = {&running_};
  if (queue_has_events_ || std::ranges::any_of(requests_, is_cancelled)) lists.push_back(&waiting_);
  std::list<Job> finished;
  for (std::list<Job>* jobs : lists) {
    for (auto next = jobs->begin(); next != jobs->end();) {
      const auto job = next++;
      if (job->is_in_flight()) continue;
      if (!job->is_finished() && job->request().is_cancelled()) job->finish(Finish::cancelled);
      if (!job->is_finished()) continue;
      try {
        sharing_.keep_all(*job);
      } catch (const std::bad_alloc&) {
        // The reply is complete, even if the prefix cache misses it.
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
  lists.insert(lists.begin(), &finished);
  for (std::list<Job>* jobs : lists) {
    for (Job& job : *jobs) {
      counters_.reply_tokens += job.unreported_tokens();
      job.report();
    }
  }
  queue_has_events_ = false;
}

void Scheduler::step() {
  report();
  try {
    for (auto next = running_.begin(); next != running_.end();) {
      const auto job = next++;
      const bool is_long = context_.plan().is_long(job->tokens().size());
      // LongRoPE changes its frequencies at a certain length, and the KV cache is then stale.
      if (job->sequence->is_long != is_long && !job->is_in_flight()) preempt(job);
    }
    forking_seconds_ = 0;
    reclaim_slots();
    admit();
    counters_.running = std::ssize(running_);
    counters_.waiting = std::ssize(waiting_);
    compute();
    if (context_.model().embeds()) finish_embeddings();
  } catch (const std::exception& error) {
    context_.abandon();
    for (Job& job : running_) {
      job.sequence.reset();  // its last cells may never have been computed
      if (!job.is_finished()) job.finish(Finish::failed, error.what());
    }
  }
  report();
}

}  // namespace puna
