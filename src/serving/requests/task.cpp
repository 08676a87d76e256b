#include "serving/requests/task.h"

#include <charconv>
#include <cmath>
#include <random>

#include "text/sampling/infill.h"

namespace puna::serving {
namespace {

constexpr size_t kMostStops = 256;
constexpr size_t kMostBiases = 65536;
constexpr size_t kMostChoices = 2048;
constexpr auto kPingInterval = std::chrono::seconds(15);

uint64_t settled(uint64_t seed) { return seed == kRandomSeed ? std::random_device()() >> 1 : seed; }

uint64_t read_seed(Fields& fields, uint64_t fallback) {
  const OrderedJson* seed = fields.find("seed");
  if (seed == nullptr) return fallback;
  if (seed->is_number_unsigned()) return settled(seed->get<uint64_t>());
  const double number = *fields.number("seed", -0x1p63, 0x1p62);
  if (number != std::floor(number)) fields.refuse("seed", "must be a whole number");
  return settled(number == -1 ? kRandomSeed : uint64_t(seed->get<int64_t>()));
}

// `what` is an id, or a text that stands for all its tokens. `false` bans.
void add_bias(Task& task, const Fields& fields, const OrderedJson& what, const OrderedJson& bias) {
  std::vector<Token> tokens;
  if (what.is_string()) {
    tokens =
        task.model.tokenizer.encode(what.get<std::string>(), {.add_ends = false, .special = true});
  } else if (what.is_number_integer() && what >= 0 && what < task.model.vocabulary()) {
    tokens = {what.get<Token>()};
  } else {
    fields.refuse("logit_bias", fmt::format("has {}, which is not a token id from 0 to {}",
                                            quote(to_text(what)), task.model.vocabulary() - 1));
  }
  if (bias != false && !bias.is_number())
    fields.refuse("logit_bias", "must give a number or false");
  const SamplerSettings& sampler = task.options.sampler;
  if (sampler.biases.size() + sampler.banned.size() + tokens.size() > kMostBiases) {
    fields.refuse("logit_bias", fmt::format("may have up to {} tokens", kMostBiases));
  }
  for (const Token token : tokens) {
    if (bias.is_number()) {
      task.options.sampler.biases.emplace_back(token, bias.get<double>());
    } else {
      task.options.sampler.banned.push_back(token);
    }
  }
}

void read_biases(Task& task, Fields& fields) {
  const OrderedJson* biases = fields.find("logit_bias");
  if (biases == nullptr) return;
  for (const auto& item : biases->items()) {
    const OrderedJson& value = item.value();
    if (biases->is_object()) {
      const std::string& key = item.key();
      int64_t id = 0;
      const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), id);
      const bool is_id = error == std::errc() && end == key.data() + key.size();
      add_bias(task, fields, is_id ? OrderedJson(id) : OrderedJson(key), value);
    } else if (value.is_array() && value.size() == 2) {
      add_bias(task, fields, value[0], value[1]);
    } else {
      fields.refuse("logit_bias", "must be an object, or a list of [token, bias] pairs");
    }
  }
}

const Prompter& chat_prompter(const ServedModel& model) {
  if (model.prompter.chat_template()) return model.prompter;
  fail(
      "the model {} has no chat template; ask for a completion of raw text, or give the server "
      "--chat-template NAME, such as chatml",
      quote(model.name));
}

ChatRequest with_defaults(ChatRequest chat, const ServedModel& model) {
  if (!chat.reasons && model.prompter.reasons()) chat.reasons = model.reasons;
  if (!chat.reasoning_budget) chat.reasoning_budget = model.reasoning_budget;
  return chat;
}

void check_size(const Task& task, size_t index) {
  const int own = task.options.context_size;
  const bool is_own = own > 0 && own < task.model.context_size;
  const int context = is_own ? own : task.model.context_size;
  const size_t tokens = task.prompts[index].size();
  const std::string name = task.prompts.size() > 1 ? fmt::format("prompt {}", index) : "the prompt";
  if (tokens == 0) fail("{} has no tokens, so there is nothing to continue", name);
  if (tokens < size_t(context) + (task.model.recorded.has_encoder() ? 1 : 0)) return;
  throw ApiError(
      400,
      fmt::format("{} has {} tokens, which exceeds the context size of {} or leaves no room "
                  "for a reply; shorten it, or raise {}",
                  name, tokens, context,
                  is_own ? "num_ctx" : "the server's -c, --kv-tokens or --memory"),
      "", "context_length_exceeded");
}

}  // namespace

Task::Task(const Call& call, const ServedModel& served) : model(served), options(served.defaults) {
  options.owner = call.owner;
  options.adapter_scales = served.adapter_scales->get(served.recorded.plan);
  options.sampler.seed = settled(options.sampler.seed);
}

void read_sampler_steps(Fields& fields, const Tokenizer* tokenizer, SamplerSettings& sampler) {
  SamplerValues values;
  for (const SamplerField& field : sampler_fields()) {
    // vLLM's clients have another name for this one.
    const bool by_alias =
        field.name == std::string_view("repeat_penalty") && !fields.find(field.name);
    const char* name = by_alias ? "repetition_penalty" : field.name;
    if (fields.find(name) == nullptr) continue;
    values.emplace_back(&field, field.is_whole()
                                    ? *fields.integer(name, int(field.lowest), int(field.highest))
                                    : *fields.number(name, field.lowest, field.highest));
  }
  sampler = overridden(sampler, values);
  sampler.dry_breakers = fields.texts("dry_sequence_breakers").value_or(sampler.dry_breakers);
  const auto names = fields.texts("samplers");
  if (!names) return;
  sampler.order.clear();
  for (const std::string& name : *names) {
    if (name != "infill") {
      std::ranges::copy(sampler_order(name), std::back_inserter(sampler.order));
    } else if (tokenizer != nullptr) {
      sampler.order.emplace_back(infill_sampler(*tokenizer));
    } else {
      fail("the infill sampler needs a model");
    }
  }
}

void Task::read_sampling(Fields& fields) {
  SamplerSettings& sampler = options.sampler;
  read_sampler_steps(fields, &model.tokenizer, sampler);
  sampler.seed = read_seed(fields, sampler.seed);
  read_biases(*this, fields);
  ignores_end = fields.flag("ignore_eos").value_or(ignores_end);
  if (ignores_end)
    std::ranges::copy(model.tokenizer.end_tokens(), std::back_inserter(sampler.banned));
  add_stops(fields, "stop");
  options.reuses_prefixes = fields.flag("cache_prompt").value_or(options.reuses_prefixes);
  if (const auto salt = fields.text("cache_salt")) options.owner += "/" + *salt;
  if (auto scales = read_adapter_scales(fields, model.recorded.plan); !scales.empty()) {
    options.adapter_scales = std::move(scales);
  }

  fields.only("repetition_penalty", sampler.repeat_penalty);
  for (const char* key : {"penalize_nl", "penalize_newline"}) {
    if (sampler.repeat_penalty != 1) fields.only(key, true);
    fields.accept({key});
  }
  fields.only("adaptive_target", -1);
  fields.only("tfs_z", 1);
  // These tune how llama-server does its work, or what it drops when the context is full.
  fields.accept({"id_slot", "slot_id", "n_keep", "n_discard", "n_cache_reuse", "t_max_prompt_ms",
                 "sse_ping_interval", "return_progress", "backend_sampling", "verbose",
                 "adaptive_decay", "speculative", "speculative.n_max", "speculative.n_min",
                 "speculative.p_min"});
}

void Task::read_extra_params(Fields& fields) {
  if (std::optional<Fields> extra = fields.object("extra_params")) {
    read_sampling(*extra);
    extra->end();
  }
}

void Task::read_max_tokens(Fields& fields, Keys keys, int lowest) {
  for (auto key = std::rbegin(keys); key != std::rend(keys); ++key) {
    if (const std::optional<int> most = fields.integer(*key, lowest)) {
      options.max_tokens = *most < 0 ? std::nullopt : most;
    }
  }
}

void Task::add_stops(Fields& fields, std::string_view key) {
  for (const std::string& stop : fields.texts(key).value_or(std::vector<std::string>())) {
    if (stop.empty()) continue;
    own_stops.push_back(stop);
    options.stops.push_back(stop);
  }
  if (own_stops.size() > kMostStops) {
    fields.refuse(key, fmt::format("may have up to {} strings", kMostStops));
  }
}

bool Task::met_own_stop(const Event& reply) const {
  return reply.finish == Finish::stop_string && std::ranges::count(own_stops, reply.detail) > 0;
}

MarkedText Task::render(ChatRequest chat) const {
  return chat_prompter(model).render(with_defaults(std::move(chat), model));
}

void Task::set_chat(ChatRequest chat) {
  PreparedChat prepared = chat_prompter(model).prepare(with_defaults(std::move(chat), model));
  prompts = {std::move(prepared.prompt)};
  options.rules = prepared.rules;
  options.starts_text = !prepared.continues_text;
  warnings = std::move(prepared.warnings);
  const std::string& end_of_turn = model.prompter.chat_template()->end_of_turn();
  if (!end_of_turn.empty() && !ignores_end) options.stops.push_back(end_of_turn);
}

void Task::add_text_prompt(std::vector<Token> tokens, bool is_empty_text) {
  prompts.push_back(std::move(tokens));
  options.starts_text = is_empty_text || model.recorded.has_encoder();
}

void Task::constrain(const std::optional<Constraint>& constraint) {
  if (constraint) options.rules = model.prompter.constrain(*constraint);
}

Run::Run(Call& call, const Task& task)
    : call_(call),
      choices_of_prompt_(task.options.choices),
      unfinished_(task.prompts.size() * choices_of_prompt_) {
  call.fields().end();
  call.warnings.insert(call.warnings.end(), task.warnings.begin(), task.warnings.end());
  if (unfinished_ > kMostChoices) fail("a request may ask for up to {} completions", kMostChoices);
  replies_.resize(unfinished_);
  for (size_t i = 0; i < task.prompts.size(); ++i) check_size(task, i);
  engine_ = call.catalog.lease(task.model, *call.request.cancel);
  engine_->generate({task.prompts, task.options, call.request.cancel,
                     [events = events_](Event event) { events->send_or_break(std::move(event)); }});
}

Run::~Run() {
  call_.usage = usage();
  if (unfinished_ > 0) *call_.request.cancel = true;
}

std::optional<Event> Run::next() {
  while (unfinished_ > 0) {
    std::optional<Event> event = events_->receive(kPingInterval);
    if (!event) {
      call_.ping();
      continue;
    }
    replies_[event->choice].append(*event);
    if (event->finish == Finish::failed) throw ApiError(500, event->detail);
    if (event->finish == Finish::refused) throw ApiError(400, event->detail);
    if (event->finish == Finish::cancelled) throw cancelled();
    if (event->finish && --unfinished_ == 0) engine_.reset();
    return event;
  }
  return std::nullopt;
}

const std::vector<Event>& Run::replies(size_t most_scores) {
  size_t scores = 0;
  while (const std::optional<Event> event = next()) {
    for (const auto* list : {&event->prompt_scores, &event->scores}) {
      for (const ScoredToken& score : *list) scores += 1 + score.likeliest.size();
    }
    if (scores > most_scores) {
      fail("a whole response may have up to {} logprobs; ask for fewer, or stream it", most_scores);
    }
  }
  return replies_;
}

Usage Run::usage() const {
  Usage total;
  for (size_t i = 0; i < replies_.size(); ++i) {
    const Usage& own = replies_[i].usage;
    total.reply_tokens += own.reply_tokens;
    total.reasoning_tokens += own.reasoning_tokens;
    total.drafted_tokens += own.drafted_tokens;
    total.accepted_tokens += own.accepted_tokens;
    total.prompt_seconds = std::max(total.prompt_seconds, own.prompt_seconds);
    total.reply_seconds = std::max(total.reply_seconds, own.reply_seconds);
    if (i % choices_of_prompt_ != 0) continue;
    total.prompt_tokens += own.prompt_tokens;
    total.cached_tokens += own.cached_tokens;
  }
  return total;
}

}  // namespace puna::serving
