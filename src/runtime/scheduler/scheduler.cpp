#include "runtime/scheduler/scheduler.h"

#include <algorithm>
#include <cmath>

#include "base/numbers.h"

namespace puna {
namespace {

// A row of logits is large, so a prompt that wants them all goes in small chunks.
constexpr int kMostScoredRows = 64;

// While its last token is in flight, it has none to compute.
bool is_replying(const Job& job) { return job.has_replied() && job.to_compute() <= 1; }

// A job is let in only if it has room for the first of its reply too.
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
      speculator_(context, options.drafts) {}

std::list<Job> Scheduler::prepare(Generation request) const {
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

int Scheduler::replies() const { return int(std::ranges::count_if(running_, is_replying)); }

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

bool Scheduler::try_to_start(std::list<Job>::iterator job, double seconds) {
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
void Scheduler::admit() {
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
void Scheduler::pause(std::list<Job>::iterator job) {
  sharing_.keep_all(*job);
  job->sequence.reset();
  job->guesser.reset();
  job->marks.clear();
  waiting_.splice(waiting_.begin(), running_, job);
}

std::vector<Scheduler::Chunk> Scheduler::choose_chunks() {
  // Each stage of the back end should have its share of the replies.
  const int most = divide_up(replies(), context_.backend().stages());
  std::vector<Chunk> chunks;
  for (Job& job : running_) {
    if (context_.model().has_encoder() && job.sequence->size() == 0) {
      return {{&job, job.prompt_size()}};
    }
    // Its logits may be in before its flight has landed, and its choices still need its sequence.
    if (is_replying(job) && !is_in_flight(job) && std::ssize(chunks) < most)
      chunks.push_back({&job, 1});
  }
  add_prompt_chunks(chunks);
  return chunks;
}

// The oldest prompt gets half of the step, and the shortest come first for the rest. So a short
// request does not wait for a long one, and a long one is never starved.
void Scheduler::add_prompt_chunks(std::vector<Chunk>& chunks) {
  const Footprint& needs = context_.footprint();
  double work = options_.paces_prompts ? pacer_.allowance(replies()) : HUGE_VAL;
  int tokens = std::max(1, needs.batch_size - int(chunks.size()));
  std::vector<Chunk> prompts;
  for (Job& job : running_) {
    if (!is_replying(job) && job.to_compute() > 0) prompts.push_back({&job, 0});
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

bool Scheduler::run_with_guesses() {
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

void Scheduler::compute() {
  const int stages = context_.backend().stages();
  // A prompt makes better use of a step's spare rows than guesses would, and so do other replies of
  // the stages that would wait for them.
  const bool may_guess = flights_.empty() && replies() == std::ssize(running_) &&
                         (stages == 1 ? !running_.empty() : running_.size() == 1);
  if (may_guess && run_with_guesses()) return;
  if (start_flight() ? std::ssize(flights_) >= stages : !flights_.empty()) land();
  const auto cannot_leave = [&](const Job& job) {
    return is_in_flight(job) && (job.is_finished() || job.request().is_cancelled());
  };
  while (std::ranges::any_of(running_, cannot_leave)) land();
}

bool Scheduler::start_flight() {
  while (true) {
    std::vector<Chunk> chunks = choose_chunks();
    if (chunks.empty()) return false;
    const bool encodes = context_.model().has_encoder() && chunks[0].job->sequence->size() == 0;
    const Role role = encodes ? Role::encoder : Role::main;
    std::vector<Feed> feeds;
    for (Chunk& chunk : chunks) {
      Job& job = *chunk.job;
      const int to_follow = job.to_compute() - chunk.tokens;
      feeds.push_back({.sequence = &*job.sequence,
                       .tokens = job.tokens().subspan(job.sequence->size(), chunk.tokens),
                       .wanted = job.scores_prompt() ? chunk.tokens : int(to_follow == 0),
                       .to_follow = to_follow});
      chunk.end = job.sequence->size() + chunk.tokens;
      chunk.position = chunk.end - feeds.back().wanted;
    }
    const bool fits = sharing_.cache().free_until(
        [&] { return context_.bytes_held_after(feeds, role) <= context_.pages().limit(); });
    if (fits || running_.size() == 1) return launch(std::move(chunks), feeds, role);
    if (!flights_.empty()) return false;
    ++counters_.pauses;
    pause(std::prev(running_.end()));
  }
}

bool Scheduler::launch(std::vector<Chunk> chunks, std::span<const Feed> feeds, Role role) {
  Flight& flight = flights_.emplace_back(Flight{std::move(chunks)});
  flight.choices.resize(flight.chunks.size());
  const ResultSink take = [this, &flight](size_t i, std::span<const float> logits) {
    Chunk& chunk = flight.chunks[i];
    const size_t before = chunk.job->tokens().size();
    flight.choices[i] = chunk.job->take(chunk.position++, logits);
    counters_.reply_tokens +=
        int64_t((chunk.job->tokens().size() - before) * (1 + flight.choices[i].size()));
  };
  // A step that is not paced may be long, so it stops part way if nobody else is in it.
  const bool may_stop = !options_.paces_prompts && flight.chunks.size() == 1;
  const DecodeOptions decoding{
      .role = role,
      .cancel = [&] { return may_stop && flight.chunks[0].job->request().is_cancelled(); },
      .slides_windows = false};
  const Clock::time_point start = Clock::now();
  if (!context_.start(feeds, take, decoding)) {
    context_.finish(context_.steps_started());  // in case it had more steps than one
    flights_.pop_back();
    return false;
  }
  unlanded_seconds_ += seconds_since(start);
  flight.steps = context_.steps_started();
  for (const Chunk& chunk : flight.chunks) {
    sharing_.keep_progress(*chunk.job);
    chunk.job->sequence->slide_windows();
  }
  return true;
}

void Scheduler::land() {
  Flight& flight = flights_.front();
  const Clock::time_point start = Clock::now();
  context_.finish(flight.steps);
  count(flight.chunks, std::exchange(unlanded_seconds_, 0) + seconds_since(start));
  for (size_t i = 0; i < flight.chunks.size(); ++i) {
    add_choices(std::move(flight.choices[i]), *flight.chunks[i].job);
  }
  flights_.pop_front();
}

bool Scheduler::is_in_flight(const Job& job) const {
  return std::ranges::any_of(flights_, [&](const Flight& flight) {
    return std::ranges::count(flight.chunks, &job, &Chunk::job) > 0;
  });
}

void Scheduler::count(std::span<const Chunk> chunks, double seconds) {
  int own_replies = 0;
  int prompt_tokens = 0;
  double work = 0;
  for (const Chunk& chunk : chunks) {
    counters_.longest_sequence = std::max<int64_t>(counters_.longest_sequence, chunk.end);
    if (chunk.tokens == 1 && chunk.end > chunk.job->prompt_size()) {
      ++own_replies;
    } else {
      prompt_tokens += chunk.tokens;
      work += chunk.tokens * context_.footprint().token_cost(chunk.end - chunk.tokens);
    }
  }
  pacer_.record(replies(), work, seconds);
  speculator_.costs().record(prompt_tokens == 0 ? own_replies : 0, own_replies, seconds);
  ++counters_.steps;
  counters_.sequences_in_steps += std::ssize(chunks);
  counters_.prompt_tokens += prompt_tokens;
  counters_.prompt_seconds += seconds * prompt_tokens / (prompt_tokens + own_replies);
  counters_.reply_seconds += seconds * own_replies / (prompt_tokens + own_replies);
}

void Scheduler::add_choices(std::vector<Job> choices, Job& first) {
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

void Scheduler::report() {
  std::list<Job> finished;
  for (std::list<Job>* jobs : {&running_, &waiting_}) {
    for (auto next = jobs->begin(); next != jobs->end();) {
      const auto job = next++;
      if (is_in_flight(*job)) continue;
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

void Scheduler::step() {
  report();
  try {
    for (auto next = running_.begin(); next != running_.end();) {
      const auto job = next++;
      const bool is_long = context_.plan().is_long(job->tokens().size());
      if (job->sequence->is_long != is_long && !is_in_flight(*job)) pause(job);
    }
    admit();
    counters_.running = std::ssize(running_);
    counters_.waiting = std::ssize(waiting_);
    compute();
  } catch (const std::exception& error) {
    context_.abandon();
    flights_.clear();
    for (Job& job : running_) {
      job.sequence.reset();  // its last cells may never have been computed
      if (!job.is_finished()) job.finish(Finish::failed, error.what());
    }
  }
  report();
}

}  // namespace puna
