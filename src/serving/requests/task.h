#pragma once

#include "serving/apis/call.h"
#include "text/chat/request.h"

namespace puna::serving {

// The fields that set up the chain's steps. `tokenizer` may be null.
void read_sampler_steps(Fields& fields, const Tokenizer* tokenizer, SamplerSettings& sampler);

// What every API's request for text becomes.
struct Task {
  explicit Task(Call& call) : Task(call, call.model(Ability::completion)) {}
  Task(const Call& call, const ServedModel& served);

  // The sampler fields, which every API takes under llama-server's names, and `stop`.
  void read_sampling(Fields& fields);
  // The same, inside the object in which llama-server takes them for other makers' APIs.
  void read_extra_params(Fields& fields);
  // From the first of these that is there; a negative value means no limit.
  void read_max_tokens(Fields& fields, Keys keys, int lowest = -1);
  void add_stops(Fields& fields, std::string_view key);
  // Whether the reply ended at a stop string of the request's own.
  bool met_own_stop(const Event& reply) const;

  MarkedText render(ChatRequest chat) const;
  void set_chat(ChatRequest chat);
  void add_text_prompt(std::vector<Token> tokens, bool is_empty_text = false);
  void constrain(const std::optional<Constraint>& constraint);

  const ServedModel& model;
  std::vector<std::vector<Token>> prompts;
  GenerateOptions options;
  bool ignores_end = false;
  std::vector<std::string> own_stops;
  std::vector<std::string> warnings;
};

// A task on its way through the engine. Choices are numbered on through the prompts.
class Run {
 public:
  // Throws, before any work, if the task cannot be run. It loads the model if it must.
  Run(Call& call, const Task& task);
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;
  ~Run();

  size_t choices() const { return replies_.size(); }
  // Empty after the last. It throws if a choice fails or is cancelled.
  std::optional<Event> next();
  // A choice's events so far, joined.
  const Event& reply(size_t choice) const { return replies_[choice]; }
  // Waits for all the events. The limit is there since a logprob takes about 1 kB to write.
  const std::vector<Event>& replies(size_t most_scores = 1'000'000);
  // Of all the choices, in which each prompt counts once.
  Usage usage() const;

 private:
  Call& call_;
  int choices_of_prompt_;
  std::shared_ptr<Engine> engine_;
  std::shared_ptr<Channel<Event>> events_ = std::make_shared<Channel<Event>>();
  std::vector<Event> replies_;
  size_t unfinished_;
};

}  // namespace puna::serving
