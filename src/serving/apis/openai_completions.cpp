#include "serving/apis/openai.h"
#include "serving/apis/reading.h"
#include "serving/apis/routes.h"
#include "serving/apis/writing.h"

namespace puna::serving::openai {
namespace {

// A logprob takes less room here than in the other APIs, and evaluations ask for many.
constexpr size_t kMostTextLogprobs = 8'000'000;

size_t count_characters(std::string_view text) {
  return std::ranges::count_if(text, [](uint8_t byte) { return (byte & 0xC0) != 0x80; });
}

// Returns the text of each prompt.
std::vector<std::string> read_prompts(ApiRequest& api, CompletionRequest& request, bool echoes) {
  Fields& fields = api.fields();
  const std::string suffix = fields.text("suffix").value_or("");
  if (!suffix.empty() && echoes) fields.refuse("echo", "cannot go with suffix");
  std::vector<std::string> texts;
  for (const OrderedJson* prompt : list_prompts(fields, "prompt")) {
    if (suffix.empty()) {
      request.add_raw_prompt(encode_prompt(*prompt, request.model, fields, "prompt"),
                             *prompt == "");
    } else if (prompt->is_string()) {
      // The suffix is part of every prompt, so these can be far more than the body.
      if (!texts.empty()) api.memory->hold_prompts(request.prompts.back().size());
      if (*api.cancel) throw cancelled();
      request.add_infill_prompt(prompt->get<std::string>(), suffix);
    } else {
      fields.refuse("suffix", "needs a prompt that is a string");
    }
    texts.push_back(prompt->is_string() ? prompt->get<std::string>()
                                        : request.model.tokenizer.decode(request.prompts.back()));
  }
  return texts;
}

class TextTranslator final : public CompletionTranslator {
 public:
  explicit TextTranslator(ApiRequest& api) : CompletionTranslator(api) {
    Fields& fields = api.fields();
    read_sampling(fields, request);
    read_max_tokens(fields, request, {"max_tokens", "n_predict"});
    request.options.choices = fields.integer("n", 1, kMostChoicesOfPrompt).value_or(1);
    if (fields.integer("best_of", 1) != 1) fields.hint_unless("best_of", request.options.choices);
    echoes_ = fields.flag("echo").value_or(false);
    if (const auto alternatives = fields.integer("logprobs", 0, kMostAlternatives)) {
      request.options.scores = {*alternatives, echoes_};
    }
    fields.hint_unless("n_probs", 0);
    request.constrain(read_constraint(fields));
    prompt_texts_ = read_prompts(api, request, echoes_);
    read_response_options("cmpl-", "text_completion", kMostTextLogprobs);
    accept_openai_bookkeeping(fields);
  }

 private:
  Chunk write_choice(const Event& event) override {
    const size_t prompt = event.choice / request.options.choices;
    const bool is_first = offsets_.emplace(event.choice, 0).second;
    if (is_first && echoes_ && !api_.streams)
      api_.memory->hold_response_text(prompt_texts_[prompt].size());
    const std::string text = (is_first && echoes_ ? prompt_texts_[prompt] : "") + event.text();
    return {
        {{"index", event.choice},
         {"text", text},
         {"logprobs", request.options.scores ? logprobs_json(event, prompt, is_first) : nullptr},
         {"finish_reason", finish_reason(event)}},
        text};
  }

  std::vector<Chunk> stream_chunks(const Event& event, const Event& /*reply*/) override {
    return {chunk_of(event, write_choice(event))};
  }

  // Four lists, each with an item for each token.
  OrderedJson logprobs_json(const Event& event, size_t prompt, bool is_first) {
    const Tokenizer& tokenizer = request.model.tokenizer;
    const std::string& prompt_text = prompt_texts_[prompt];
    size_t& offset = offsets_[event.choice];
    OrderedJson lists;
    for (const char* key : {"tokens", "token_logprobs", "top_logprobs", "text_offset"}) {
      lists[key] = OrderedJson::array();
    }
    const auto add_token = [&](Token token, OrderedJson logprob, OrderedJson top) {
      const std::string_view piece = tokenizer.piece(token);
      lists["tokens"].push_back(token_text(tokenizer, token));
      lists["token_logprobs"].push_back(std::move(logprob));
      lists["top_logprobs"].push_back(std::move(top));
      lists["text_offset"].push_back(offset);
      const bool is_shown =
          !tokenizer.is_control(token) || prompt_text.find(piece) != std::string::npos;
      offset += is_shown ? count_characters(piece) : 0;
    };
    const auto add_score = [&](const ScoredToken& score) {
      OrderedJson top = OrderedJson::object();
      for (const TokenScore& other : score.likeliest) {
        top.emplace(token_text(tokenizer, other.token), other.logprob);
      }
      top.emplace(token_text(tokenizer, score.token), score.logprob);
      add_token(score.token, score.logprob, std::move(top));
    };
    if (is_first && echoes_) add_token(request.prompts[prompt][0], nullptr, nullptr);
    std::ranges::for_each(event.prompt_scores, add_score);
    if (is_first) offset = count_characters(prompt_text);
    std::ranges::for_each(event.scores, add_score);
    return lists;
  }

  bool echoes_;
  std::vector<std::string> prompt_texts_;
  std::map<int, size_t> offsets_;  // text_offset so far, for each choice that has had an event
};

}  // namespace

void CompletionTranslator::read_response_options(const char* id_prefix, const char* object,
                                                 size_t max_logprobs) {
  api_.read_stream();
  ends_with_usage_ = read_stream_options(api_.fields());
  times_each_token_ = api_.fields().flag("timings_per_token").value_or(false);
  if (!api_.streams) request.max_logprobs = max_logprobs;
  envelope_ = {{"id", random_id(id_prefix)},
               {"object", object},
               {"created", std::time(nullptr)},
               {"model", request.model.name},
               {"system_fingerprint", "puna-" PUNA_VERSION},
               {"choices", OrderedJson::array()}};
}

Chunk CompletionTranslator::chunk_of(const Event& event, Chunk choice) const {
  Chunk chunk{envelope_, event.choice == 0 ? std::move(choice.text) : ""};
  chunk.json["choices"].push_back(std::move(choice.json));
  if (event.finish || times_each_token_) chunk.json["timings"] = timings_json(event.usage);
  return chunk;
}

std::vector<Chunk> CompletionTranslator::write(const Completion& completion, const Event& event) {
  std::vector<Chunk> chunks;
  if (api_.streams) chunks = stream_chunks(event, completion.replies()[event.choice]);
  if (!completion.is_finished() || (api_.streams && !ends_with_usage_)) return chunks;
  Chunk& last = chunks.emplace_back(Chunk{envelope_});
  last.json["usage"] = usage_json(completion.usage());
  if (api_.streams) return chunks;
  for (const Event& reply : completion.replies()) {
    Chunk choice = write_choice(reply);
    last.json["choices"].push_back(std::move(choice.json));
    if (reply.choice == 0) last.text = std::move(choice.text);
  }
  last.json["timings"] = timings_json(completion.usage());
  return chunks;
}

OrderedJson CompletionTranslator::answer() {
  const auto completion = api_.start(request);
  while (const std::optional<Event> event = api_.next_event(*completion)) {
    for (Chunk& chunk : write(*completion, *event)) {
      if (!api_.streams) return std::move(chunk.json);
      api_.send_event(std::move(chunk.json));
    }
  }
  return nullptr;
}

std::unique_ptr<CompletionTranslator> read_text_completion(ApiRequest& api) {
  return std::make_unique<TextTranslator>(api);
}

OrderedJson completions(ApiRequest& api) { return TextTranslator(api).answer(); }

}  // namespace puna::serving::openai
