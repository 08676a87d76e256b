#pragma once

#include "serving/requests/context.h"
#include "text/chat/request.h"

namespace puna::serving {

// It has 31 bits, so that every client can send it back.
uint64_t random_seed();

// A request for generated text: raw prompts to continue, or one chat.
struct CompletionRequest {
  // It starts with the model's defaults.
  CompletionRequest(const RequestContext& context, const ServedModel& served);

  // Makes the chat the one prompt, with the grammar and the stop string that its reply needs.
  void set_chat(ChatRequest chat);
  // The text of the prompt that set_chat would make. Like that, it adds to `warnings`.
  MarkedText render(ChatRequest chat);
  void add_raw_prompt(std::vector<Token> tokens, bool is_empty_text = false);
  // Asks for the text between `prefix` and `suffix`.
  void add_infill_prompt(const std::string& prefix, const std::string& suffix);
  // For raw prompts; a chat has its constraint in the ChatRequest.
  void constrain(const std::optional<Constraint>& constraint);

  const ServedModel& model;
  std::vector<std::vector<Token>> prompts;
  GenerateOptions options;
  bool is_strict;  // as the context has it
  CancelFlag cancel;
  bool ignores_eos = false;
  bool has_client_limit = false;          // options.max_tokens is the request's own, not a default
  std::vector<std::string> client_stops;  // options.stops without the model's and the template's
  size_t max_logprobs = SIZE_MAX;         // bounds the memory of a response that is not streamed
  std::vector<std::string> warnings;      // about what cannot be honoured in full
};

// A CompletionRequest that is running. Its choices are numbered through the prompts in order.
// Destroying it cancels the choices that have not finished.
class Completion {
 public:
  // Throws, before any work, if the request cannot be run. Loads the model if need be.
  Completion(RequestContext& context, const CompletionRequest& request);
  Completion(const Completion&) = delete;
  Completion& operator=(const Completion&) = delete;
  ~Completion();

  bool is_finished() const { return unfinished_ == 0; }
  // The next event, or nothing if none came in time. Throws if a choice fails or is cancelled.
  std::optional<Event> next(Clock::duration timeout);
  // For each choice, its events so far, joined into one.
  const std::vector<Event>& replies() const { return replies_; }
  // The sum over all choices, in which each prompt counts once.
  Usage usage() const;

 private:
  RequestContext& context_;
  int choices_per_prompt_;
  size_t unfinished_;
  size_t max_logprobs_;
  std::optional<ScoreOptions> scores_;
  size_t logprobs_ = 0;
  std::shared_ptr<Engine> engine_;  // keeps the model loaded
  std::shared_ptr<Channel<Event>> events_ = std::make_shared<Channel<Event>>();
  std::vector<Event> replies_;
};

}  // namespace puna::serving
