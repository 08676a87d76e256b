#include "serving/apis/encoding.h"
#include "serving/apis/openai.h"
#include "serving/apis/reading.h"
#include "serving/apis/routes.h"
#include "serving/apis/writing.h"

namespace puna::serving::openai {
namespace {

// A logprob takes less room here than in the other APIs, and evaluations ask for many.
constexpr size_t kMostTextLogprobs = 8'000'000;

// Writes one item of `choices`, either whole or event by event.
class ChoiceWriter {
 public:
  ChoiceWriter(const CompletionRequest& request, std::span<const Token> prompt, std::string text,
               bool echoes)
      : request_(request), prompt_(prompt), prompt_text_(std::move(text)), echoes_(echoes) {}

  Chunk write(const Event& event) {
    const bool is_first = !std::exchange(has_begun_, true);
    const std::string text = (is_first && echoes_ ? prompt_text_ : "") + event.text();
    OrderedJson choice = {{"index", event.choice},
                          {"text", text},
                          {"logprobs", nullptr},
                          {"finish_reason", finish_reason(event)}};
    if (!request_.options.scores) return {std::move(choice), text};
    logprobs_ = OrderedJson::object();
    for (const char* key : {"tokens", "token_logprobs", "top_logprobs", "text_offset"}) {
      logprobs_[key] = OrderedJson::array();
    }
    if (is_first && echoes_) add_token(prompt_[0], nullptr, nullptr);
    for (const ScoredToken& score : event.prompt_scores) add_score(score);
    if (is_first) offset_ = characters(prompt_text_);
    for (const ScoredToken& score : event.scores) add_score(score);
    choice["logprobs"] = std::move(logprobs_);
    return {std::move(choice), text};
  }

 private:
  static int64_t characters(std::string_view text) {
    return std::ranges::count_if(text, [](uint8_t byte) { return (byte & 0xC0) != 0x80; });
  }

  void add_token(Token token, OrderedJson logprob, OrderedJson top) {
    const Tokenizer& tokenizer = request_.model.tokenizer;
    const std::string_view piece = tokenizer.piece(token);
    logprobs_["tokens"].push_back(token_text(tokenizer, token));
    logprobs_["token_logprobs"].push_back(std::move(logprob));
    logprobs_["top_logprobs"].push_back(std::move(top));
    logprobs_["text_offset"].push_back(offset_);
    const bool is_shown =
        !tokenizer.is_control(token) || prompt_text_.find(piece) != std::string::npos;
    offset_ += is_shown ? characters(piece) : 0;
  }

  void add_score(const ScoredToken& score) {
    OrderedJson top = OrderedJson::object();
    for (const TokenScore& other : score.likeliest) {
      top.emplace(token_text(request_.model.tokenizer, other.token), other.logprob);
    }
    top.emplace(token_text(request_.model.tokenizer, score.token), score.logprob);
    add_token(score.token, score.logprob, std::move(top));
  }

  const CompletionRequest& request_;
  std::span<const Token> prompt_;
  std::string prompt_text_;
  bool echoes_;
  bool has_begun_ = false;
  int64_t offset_ = 0;
  OrderedJson logprobs_;
};

// Returns the text of each prompt.
std::vector<std::string> read_prompts(Fields& fields, CompletionRequest& request, bool echoes) {
  const std::string suffix = fields.text("suffix").value_or("");
  if (!suffix.empty() && echoes) fields.refuse("echo", "cannot go with suffix");
  std::vector<std::string> texts;
  for (const OrderedJson* prompt : list_prompts(fields, "prompt")) {
    if (suffix.empty()) {
      request.add_raw_prompt(encode_prompt(*prompt, request.model, fields, "prompt"),
                             *prompt == "");
    } else if (prompt->is_string()) {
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
    const int choices = request.options.choices =
        fields.integer("n", 1, kMostChoicesOfPrompt).value_or(1);
    if (fields.integer("best_of", 1) != 1) fields.only("best_of", choices);
    const bool echoes = fields.flag("echo").value_or(false);
    if (const auto alternatives = fields.integer("logprobs", 0, kMostAlternatives)) {
      request.options.scores = {*alternatives, echoes};
    }
    fields.only("n_probs", 0);
    request.constrain(read_constraint(fields));
    const std::vector<std::string> texts = read_prompts(fields, request, echoes);
    read_response_options(fields, "cmpl-", "text_completion", kMostTextLogprobs);
    accept_openai_bookkeeping(fields);
    writer_for_ = [this, texts, choices, echoes](int choice) {
      return ChoiceWriter(request, request.prompts[choice / choices], texts[choice / choices],
                          echoes);
    };
  }

 private:
  Chunk whole_choice(const Event& reply) override { return writer_for_(reply.choice).write(reply); }

  std::vector<Chunk> stream_chunks(const Event& event, const Event& /*reply*/) override {
    if (!writers_.contains(event.choice)) writers_.emplace(event.choice, writer_for_(event.choice));
    return {chunk_of(event, writers_.at(event.choice).write(event))};
  }

  std::function<ChoiceWriter(int choice)> writer_for_;
  std::map<int, ChoiceWriter> writers_;
};

}  // namespace

void CompletionTranslator::read_response_options(Fields& fields, const char* id_prefix,
                                                 const char* object, size_t max_logprobs) {
  streams_ = fields.flag("stream").value_or(false);
  ends_with_usage_ = read_stream_options(fields);
  times_each_token_ = fields.flag("timings_per_token").value_or(false);
  if (!streams_) request.max_logprobs = max_logprobs;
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
  if (streams_) chunks = stream_chunks(event, completion.replies()[event.choice]);
  if (!completion.is_finished() || (streams_ && !ends_with_usage_)) return chunks;
  Chunk& last = chunks.emplace_back(Chunk{envelope_});
  last.json["usage"] = usage_json(completion.usage());
  if (streams_) return chunks;
  for (const Event& reply : completion.replies()) {
    Chunk choice = whole_choice(reply);
    last.json["choices"].push_back(std::move(choice.json));
    if (reply.choice == 0) last.text = std::move(choice.text);
  }
  last.json["timings"] = timings_json(completion.usage());
  return chunks;
}

OrderedJson CompletionTranslator::answer(ApiRequest& api) {
  Completion completion = api.start(request);
  if (streams_) api.begin_stream();
  while (const std::optional<Event> event = api.next_event(completion)) {
    for (Chunk& chunk : write(completion, *event)) {
      if (!streams_) return std::move(chunk.json);
      api.send_event(std::move(chunk.json));
    }
  }
  return nullptr;
}

std::unique_ptr<CompletionTranslator> read_text_completion(ApiRequest& api) {
  return std::make_unique<TextTranslator>(api);
}

OrderedJson completions(ApiRequest& api) { return TextTranslator(api).answer(api); }

}  // namespace puna::serving::openai
