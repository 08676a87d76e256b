#include "serving/apis/apis.h"
#include "serving/apis/encoding.h"
#include "serving/apis/reading.h"
#include "serving/apis/writing.h"

namespace puna::serving::openai {
namespace {

// They are lighter here than in the other APIs, and evaluations ask for many.
constexpr size_t kMostScores = 8'000'000;

// Writes one choice, in as many parts as it comes in.
class ChoiceWriter {
 public:
  ChoiceWriter(const Task& task, std::span<const Token> prompt, std::string text, bool echoes)
      : task_(task), prompt_(prompt), prompt_text_(std::move(text)), echoes_(echoes) {}

  OrderedJson write(const Event& event) {
    const bool is_first = !std::exchange(has_begun_, true);
    OrderedJson choice = {{"index", event.choice},
                          {"text", (is_first && echoes_ ? prompt_text_ : "") + event.text()},
                          {"logprobs", nullptr},
                          {"finish_reason", finish_reason(event)}};
    if (!task_.options.scores) return choice;
    logprobs_ = OrderedJson::object();
    for (const char* key : {"tokens", "token_logprobs", "top_logprobs", "text_offset"}) {
      logprobs_[key] = OrderedJson::array();
    }
    if (is_first && echoes_) add_token(prompt_[0], nullptr, nullptr);
    for (const ScoredToken& score : event.prompt_scores) add_score(score);
    if (is_first) offset_ = characters(prompt_text_);
    for (const ScoredToken& score : event.scores) add_score(score);
    choice["logprobs"] = std::move(logprobs_);
    return choice;
  }

 private:
  static int64_t characters(std::string_view text) {
    return std::ranges::count_if(text, [](uint8_t byte) { return (byte & 0xC0) != 0x80; });
  }

  void add_token(Token token, OrderedJson logprob, OrderedJson top) {
    const Tokenizer& tokenizer = task_.model.tokenizer;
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
      top.emplace(token_text(task_.model.tokenizer, other.token), other.logprob);
    }
    top.emplace(token_text(task_.model.tokenizer, score.token), score.logprob);
    add_token(score.token, score.logprob, std::move(top));
  }

  const Task& task_;
  std::span<const Token> prompt_;
  std::string prompt_text_;
  bool echoes_;
  bool has_begun_ = false;
  int64_t offset_ = 0;
  OrderedJson logprobs_;
};

// Returns the text of each.
std::vector<std::string> read_prompts(Fields& fields, Task& task, bool echoes) {
  const Tokenizer& tokenizer = task.model.tokenizer;
  const std::string suffix = fields.text("suffix").value_or("");
  if (!suffix.empty() && echoes) fields.refuse("echo", "cannot go with suffix");
  std::vector<std::string> texts;
  for (const OrderedJson* prompt : list_prompts(fields, "prompt")) {
    if (suffix.empty()) {
      task.add_text_prompt(encode_prompt(*prompt, task.model, fields, "prompt"), *prompt == "");
    } else if (prompt->is_string()) {
      task.add_text_prompt(with_context(
          "suffix", [&] { return tokenizer.encode_infill(prompt->get<std::string>(), suffix); }));
    } else {
      fields.refuse("suffix", "needs a prompt that is a string");
    }
    texts.push_back(prompt->is_string() ? prompt->get<std::string>()
                                        : tokenizer.decode(task.prompts.back()));
  }
  return texts;
}

}  // namespace

void completions(Call& call) {
  Task task(call);
  Fields& fields = call.fields();
  task.read_sampling(fields);
  task.read_max_tokens(fields, {"max_tokens", "n_predict"});
  const int choices = task.options.choices =
      fields.integer("n", 1, kMostChoicesOfPrompt).value_or(1);
  if (fields.integer("best_of", 1) != 1) fields.only("best_of", choices);
  const bool echoes = fields.flag("echo").value_or(false);
  if (const auto alternatives = fields.integer("logprobs", 0, kMostAlternatives)) {
    task.options.scores = {*alternatives, echoes};
  }
  fields.only("n_probs", 0);
  task.constrain(read_constraint(fields));
  const std::vector<std::string> texts = read_prompts(fields, task, echoes);
  const bool streams = fields.flag("stream").value_or(false);
  const bool ends_with_usage = read_stream_options(fields);
  const bool times_each_token = fields.flag("timings_per_token").value_or(false);
  accept_openai_bookkeeping(fields);

  Run run(call, task);
  std::vector<ChoiceWriter> writers;
  for (size_t i = 0; i < run.choices(); ++i) {
    writers.emplace_back(task, task.prompts[i / choices], texts[i / choices], echoes);
  }
  OrderedJson response = {{"id", random_id("cmpl-")},
                          {"object", "text_completion"},
                          {"created", std::time(nullptr)},
                          {"model", task.model.name},
                          {"system_fingerprint", "puna-" PUNA_VERSION},
                          {"choices", OrderedJson::array()}};
  if (!streams) {
    for (const Event& reply : run.replies(kMostScores))
      response["choices"].push_back(writers[reply.choice].write(reply));
    response["usage"] = usage_json(run.usage());
    response["timings"] = timings_json(run.usage());
    return call.reply(std::move(response));
  }
  call.begin_stream();
  while (const std::optional<Event> event = run.next()) {
    OrderedJson chunk = response;
    chunk["choices"].push_back(writers[event->choice].write(*event));
    if (event->finish || times_each_token) chunk["timings"] = timings_json(event->usage);
    call.stream(std::move(chunk));
  }
  response["usage"] = usage_json(run.usage());
  if (ends_with_usage) call.stream(std::move(response));
  call.end_stream();
}

}  // namespace puna::serving::openai
