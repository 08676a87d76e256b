#include "runtime/scheduler/job.h"

#include "base/error.h"

namespace puna {
namespace {

constexpr int kSamplesAveraged = 16;

}  // namespace

Job::Job(std::shared_ptr<SharedRequest> shared, size_t prompt, const Context& context,
         const Tokenizer& tokenizer)
    : shared_(std::move(shared)),
      model_(context.model()),
      tokenizer_(tokenizer),
      tokens_(request().prompts[prompt]),
      encoder_tokens_(model_.has_encoder() ? int(tokens_.size()) : 0),
      context_size_(request().options.context_size > 0
                        ? std::min(context.context_size(), request().options.context_size)
                        : context.context_size()),
      choices_(request().options.choices),
      event_{.choice = int(prompt) * choices_, .usage = {.prompt_tokens = int(tokens_.size())}} {
  if (model_.embeds()) return;  // the Embedder has checked the text
  check_prompt_size(tokens_.size(), context_size_, model_.has_encoder());
  context.check_tokens(tokens_);
  if (model_.has_encoder() && scores_prompt()) {
    fail("this model reads its prompt with an encoder, so it cannot echo it with logprobs");
  }
  if (model_.has_encoder()) tokens_.push_back(model_.decoder_start);
}

Job::Job(const Job& first, Logits prompt_logits)
    : turn(first.turn),
      root(first.root),
      shared_(first.shared_),
      model_(first.model_),
      tokenizer_(first.tokenizer_),
      tokens_(first.tokens_),
      encoder_tokens_(first.encoder_tokens_),
      context_size_(first.context_size_),
      choices_(first.choices_ - 1),
      prompt_logits_(std::move(prompt_logits)),
      phase_start_(first.phase_start_),
      event_(first.event_) {
  ++event_.choice;
}

int Job::to_generate() const {
  if (model_.embeds()) return 0;
  const int room = context_size_ - (int(tokens_.size()) - encoder_tokens_);
  const std::optional<int>& most = request().options.max_tokens;
  return std::max(0, std::min(room, most ? *most - event_.usage.reply_tokens : room) - 1);
}

bool Job::scores_prompt() const {
  const std::optional<ScoreOptions>& scores = request().options.scores;
  return scores && scores->of_prompt && !has_replied();
}

int Job::reusable() const {
  if (encoder_tokens_ > 0 || (!phase_start_ && !request().options.reuses_prefixes)) return 0;
  return scores_prompt() ? int(event_.prompt_scores.size()) : int(tokens_.size()) - 1;
}

int Job::start(const Sequence& prefix) {
  sequence = prefix;
  sequence->is_long = model_.plan.is_long(tokens_.size());
  sequence->adapter_scales = request().options.adapter_scales;
  cached_size = prefix.size();
  if (phase_start_) return 0;
  phase_start_ = Clock::now();
  return event_.usage.cached_tokens = prefix.size();
}

Feed Job::feed(int count) {
  Feed feed{.sequence = &*sequence,
            .tokens = tokens().subspan(sequence->size(), count),
            .to_follow = to_compute() - count};
  if (model_.embeds()) {
    const int pooled = std::max(0, count - request().unpooled_tokens);
    feed.wanted = pools_only_last(model_) ? std::min(pooled, 1) : pooled;
    feed.types = request().token_types[event_.choice];
  } else {
    feed.wanted = scores_prompt() ? count : int(feed.to_follow == 0);
  }
  return feed;
}

void Job::guarded(const std::function<void()>& work) {
  try {
    work();
  } catch (const Refusal& error) {
    finish(Finish::refused, error.what());
  } catch (const std::exception& error) {
    finish(Finish::failed, error.what());
  }
}

std::list<Job> Job::take(int position, std::span<const float> result, ThreadPool* threads) {
  std::list<Job> others;
  if (is_finished()) return others;
  guarded([&] {
    if (model_.embeds()) return pooler().add(position, result);
    if (request().is_cancelled()) return finish(Finish::cancelled);
    if (position + 1 < std::ssize(tokens_)) {
      if (position == std::ssize(event_.prompt_scores)) {
        event_.prompt_scores.push_back(score_token(
            result, tokens_[position + 1], request().options.scores->alternatives, threads));
      }
      return;
    }
    if (!has_replied()) {
      event_.usage.prompt_seconds = seconds_since(*phase_start_);
      phase_start_ = Clock::now();
    }
    if (choices_ > 1) {
      others = fork(std::make_shared<std::vector<float>>(result.begin(), result.end()));
    }
    add_token(result, threads);
  });
  return others;
}

std::list<Job> Job::fork(Logits prompt_logits) {
  std::list<Job> others;
  others.push_back(Job(*this, std::move(prompt_logits)));
  choices_ = 1;
  return others;
}

std::list<Job> Job::begin_choice(ThreadPool* threads) {
  std::list<Job> others;
  const Logits logits = std::exchange(prompt_logits_, nullptr);
  guarded([&] {
    if (request().is_cancelled()) return finish(Finish::cancelled);
    if (choices_ > 1) others = fork(logits);
    phase_start_ = Clock::now();
    add_token(*logits, threads);
  });
  return others;
}

void Job::count_sampling(double seconds) {
  const std::lock_guard lock(shared_->sampling_mutex);
  shared_->samples = std::min(shared_->samples + 1, kSamplesAveraged);
  shared_->sampling_seconds += (seconds - sampling_seconds()) / shared_->samples;
}

void Job::add_token(std::span<const float> logits, ThreadPool* threads) {
  const std::optional<int>& most = request().options.max_tokens;
  if (most == 0) return finish(Finish::max_tokens);
  if (int(tokens_.size()) - encoder_tokens_ >= context_size_) return finish(Finish::context_full);
  const Clock::time_point began = Clock::now();
  if (!writer_) {
    writer_ = std::make_unique<ReplyWriter>(tokenizer_, request().options, choice());
  }
  if (const auto token = writer_->add(logits, tokens().subspan(encoder_tokens_), event_, threads)) {
    tokens_.push_back(*token);
  }
  count_sampling(seconds_since(began));
  event_.usage.reply_seconds = seconds_since(*phase_start_);
  if (event_.finish) {
    writer_->finish(event_);
  } else if (most == event_.usage.reply_tokens) {
    finish(Finish::max_tokens);
  } else if (int(tokens_.size()) - encoder_tokens_ == context_size_) {
    finish(Finish::context_full);
  }
}

void Job::count_drafts(int drafted, int accepted) {
  event_.usage.drafted_tokens += drafted;
  event_.usage.accepted_tokens += accepted;
}

void Job::finish_with_embedding(std::span<const float> embedding) {
  event_.embedding.assign(embedding.begin(), embedding.end());
  finish(Finish::end_token);
}

void Job::finish(Finish reason, std::string detail) {
  if (writer_) writer_->finish(event_);
  event_.finish = reason;
  event_.detail = std::move(detail);
}

void Job::report() {
  if (event_.tokens.empty() && !is_finished()) return;
  const Event rest{.choice = event_.choice, .usage = event_.usage, .finish = event_.finish};
  Event event = std::exchange(event_, rest);
  // A request that ends within its prompt ends in every choice.
  for (; event.finish && choices_ > 1; --choices_) {
    Event other = event;
    other.choice += choices_ - 1;
    request().on_event(std::move(other));
  }
  request().on_event(std::move(event));
}

}  // namespace puna
