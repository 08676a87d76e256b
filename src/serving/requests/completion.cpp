#include "serving/requests/completion.h"

#include <random>

#include "serving/requests/billing_header.h"

namespace puna::serving {
namespace {

constexpr size_t kMostChoices = 2048;
// A choice's job and events, and its part of the response apart from its text.
constexpr uint64_t kBytesPerChoice = 4096;
// What a response with `max_logprobs` takes, in any API's JSON.
constexpr uint64_t kMostLogprobBytes = 750'000'000;

const Prompter& chat_prompter(const ServedModel& model) {
  if (model.prompter.chat_template()) return model.prompter;
  fail(
      "the model {} has no chat template; ask for a completion of raw text, or give the server "
      "--chat-template NAME, such as chatml",
      quote(model.name));
}

ChatRequest with_defaults(ChatRequest chat, const CompletionRequest& request) {
  const ServedModel& model = request.model;
  chat.strict = request.is_strict;
  remove_billing_header(chat.messages);
  chat.max_prompt_tokens = size_t(model.context_size);
  chat.cancel = request.cancel.get();
  if (!chat.reasons && model.prompter.reasons()) chat.reasons = model.reasons;
  if (!chat.reasoning_budget) chat.reasoning_budget = model.reasoning_budget;
  return chat;
}

// Compiling a grammar fails once `cancel` is set, which is no fault of the grammar.
template <class Compile>
auto unless_cancelled(const CancelFlag& cancel, const Compile& compile) {
  try {
    return compile();
  } catch (const Error&) {
    if (*cancel) throw cancelled();
    throw;
  }
}

void check_prompt(const CompletionRequest& request, size_t index) {
  const int requested = request.options.context_size;
  const bool is_requested = requested > 0 && requested < request.model.context_size;
  const int context = is_requested ? requested : request.model.context_size;
  const size_t tokens = request.prompts[index].size();
  const std::string name =
      request.prompts.size() > 1 ? fmt::format("prompt {}", index) : "the prompt";
  if (tokens == 0) fail("{} has no tokens, so there is nothing to continue", name);
  const int most = request.model.recorded.has_encoder() ? context : context - 1;
  if (tokens <= size_t(most)) return;
  // Agents compact their conversation when they see Anthropic's words, "prompt is too long: N
  // tokens > M maximum", or llama-server's, "exceeds the available context size".
  throw ContextOverflow(
      fmt::format("{}prompt is too long: {} tokens > {} maximum, so with a reply it exceeds the "
                  "available context size ({} tokens); shorten it, or raise {}",
                  request.prompts.size() > 1 ? name + ": " : "", tokens, most, context,
                  is_requested ? "num_ctx" : "the server's -c, --kv-tokens or --memory"),
      tokens, context);
}

void check_logprobs(size_t count, size_t most) {
  if (count <= most) return;
  fail("a whole response may have up to {} logprobs; ask for fewer, or stream it", most);
}

uint64_t logprob_bytes(const ScoreOptions& scores, size_t tokens, size_t max_logprobs) {
  const uint64_t each = sizeof(TokenScore) + kMostLogprobBytes / max_logprobs;
  return tokens * (sizeof(ScoredToken) + each * (1 + scores.alternatives));
}

// Holds what a request takes before its first token.
void hold_request(RequestMemory& memory, const CompletionRequest& request) {
  const GenerateOptions& options = request.options;
  uint64_t tokens = 0;
  for (const std::vector<Token>& prompt : request.prompts) tokens += prompt.size();
  uint64_t bytes = kBytesPerChoice * request.prompts.size() * options.choices +
                   2 * std::span(options.sampler.biases).size_bytes();
  if (options.choices > 1) bytes += sizeof(float) * request.model.vocabulary();  // a fork's logits
  if (options.rules && options.rules->matcher) bytes += options.rules->matcher->bytes();
  memory.hold_prompts(tokens, bytes);
  memory.end_preparing();
  if (!options.scores || !options.scores->of_prompt) return;
  // A prompt's first token has no logprob.
  const uint64_t scored = (tokens - request.prompts.size()) * options.choices;
  check_logprobs(scored * (1 + options.scores->alternatives), request.max_logprobs);
  memory.hold_reply(logprob_bytes(*options.scores, scored, request.max_logprobs));
}

}  // namespace

uint64_t random_seed() { return std::random_device()() >> 1; }

CompletionRequest::CompletionRequest(const RequestContext& context, const ServedModel& served)
    : model(served),
      options(served.defaults),
      is_strict(context.is_strict),
      cancel(context.cancel) {
  options.owner = context.owner;
  options.adapter_scales = served.adapter_scales->get(served.recorded.plan);
  options.sampler.seed = served.seed ? *served.seed : random_seed();
}

MarkedText CompletionRequest::render(ChatRequest chat) {
  return chat_prompter(model).render(with_defaults(std::move(chat), *this), &warnings);
}

void CompletionRequest::set_chat(ChatRequest chat) {
  PreparedChat prepared = unless_cancelled(
      cancel, [&] { return chat_prompter(model).prepare(with_defaults(std::move(chat), *this)); });
  prompts = {std::move(prepared.prompt)};
  options.rules = prepared.rules;
  options.starts_text = !prepared.continues_text;
  warnings = std::move(prepared.warnings);
  const std::string& end_of_turn = model.prompter.chat_template()->end_of_turn();
  if (!end_of_turn.empty() && !ignores_eos) options.stops.push_back(end_of_turn);
}

void CompletionRequest::add_raw_prompt(std::vector<Token> tokens, bool is_empty_text) {
  prompts.push_back(std::move(tokens));
  options.starts_text = is_empty_text || model.recorded.has_encoder();
}

void CompletionRequest::add_infill_prompt(const std::string& prefix, const std::string& suffix) {
  add_raw_prompt(
      with_context("suffix", [&] { return model.tokenizer.encode_infill(prefix, suffix); }));
}

void CompletionRequest::constrain(const std::optional<Constraint>& constraint) {
  if (!constraint) return;
  options.rules =
      unless_cancelled(cancel, [&] { return model.prompter.constrain(*constraint, cancel.get()); });
}

Completion::Completion(RequestContext& context, const CompletionRequest& request)
    : context_(context),
      choices_per_prompt_(request.options.choices),
      unfinished_(request.prompts.size() * choices_per_prompt_),
      max_logprobs_(request.max_logprobs),
      scores_(request.options.scores) {
  if (unfinished_ > kMostChoices) fail("a request may ask for up to {} completions", kMostChoices);
  replies_.resize(unfinished_);
  for (size_t i = 0; i < request.prompts.size(); ++i) check_prompt(request, i);
  hold_request(*context.memory, request);
  engine_ = context.catalog.lease(request.model, *context.cancel);
  engine_->generate({request.prompts, request.options, context.cancel,
                     [events = events_](Event event) { events->send_or_break(std::move(event)); }});
}

Completion::~Completion() {
  context_.usage = usage();
  if (!is_finished()) *context_.cancel = true;
}

std::optional<Event> Completion::next(Clock::duration timeout) {
  std::optional<Event> event = events_->receive(timeout);
  if (!event) return std::nullopt;
  replies_[event->choice].append(*event);
  if (event->finish == Finish::failed) throw RequestError(RequestError::failed, event->detail);
  if (event->finish == Finish::refused) throw RequestError(RequestError::invalid, event->detail);
  if (event->finish == Finish::cancelled) throw cancelled();
  if (event->finish && --unfinished_ == 0) engine_.reset();
  for (const auto* list : {&event->prompt_scores, &event->scores}) {
    for (const ScoredToken& score : *list) logprobs_ += 1 + score.likeliest.size();
  }
  check_logprobs(logprobs_, max_logprobs_);
  uint64_t bytes = sizeof(Token) * event->tokens.size();
  for (const ReplyPart& piece : event->pieces)
    context_.memory->hold_response_text(piece.text.size());
  if (scores_) bytes += logprob_bytes(*scores_, event->scores.size(), max_logprobs_);
  context_.memory->hold_reply(bytes);
  return event;
}

Usage Completion::usage() const {
  Usage total;
  for (size_t i = 0; i < replies_.size(); ++i) {
    const Usage& choice = replies_[i].usage;
    total.reply_tokens += choice.reply_tokens;
    total.reasoning_tokens += choice.reasoning_tokens;
    total.drafted_tokens += choice.drafted_tokens;
    total.accepted_tokens += choice.accepted_tokens;
    total.prompt_seconds = std::max(total.prompt_seconds, choice.prompt_seconds);
    total.reply_seconds = std::max(total.reply_seconds, choice.reply_seconds);
    if (i % choices_per_prompt_ != 0) continue;
    total.prompt_tokens += choice.prompt_tokens;
    total.cached_tokens += choice.cached_tokens;
  }
  return total;
}

}  // namespace puna::serving
