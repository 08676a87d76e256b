#include "serving/apis/ollama.h"

#include "serving/apis/apis.h"
#include "serving/apis/encoding.h"
#include "serving/apis/reading.h"
#include "serving/apis/writing.h"

namespace puna::serving::ollama {
namespace {

void read_options(Fields& fields, Task& task) {
  const int alternatives = fields.integer("top_logprobs", 0, kMostAlternatives).value_or(0);
  if (fields.flag("logprobs").value_or(alternatives > 0)) task.options.scores = {alternatives};
  // They are not needed while all fits, and the client is told when it does not.
  fields.accept({"truncate", "shift"});
  std::optional<Fields> options = fields.object("options");
  if (!options) return;
  task.read_sampling(*options);
  task.read_max_tokens(*options, {"num_predict"}, -2);
  task.options.context_size = options->integer("num_ctx", 0).value_or(0);

  accept_loading_options(*options);
  options->end();
}

ChatRequest read_output_options(Fields& fields) {
  ChatRequest chat{.continues_last_message = true};
  chat.constraint = read_constraint(fields);
  if (const OrderedJson* format = fields.find("format"); format != nullptr && *format != "") {
    if (!format->is_object()) fields.one_of("format", {"json"});
    OrderedJson schema = format->is_object() ? *format : OrderedJson{{"type", "object"}};
    close_objects(schema);  // as Ollama does, so its clients' schemas do not say so
    set_constraint(chat.constraint, {Constraint::Kind::schema, to_text(schema)});
  }
  read_template_options(fields, chat);
  if (const OrderedJson* think = fields.find("think")) {
    chat.reasons = think->is_string() || fields.flag("think") == true;
    if (think->is_string()) set_effort(chat, fields.text("think"));
  }
  return chat;
}

// Ollama's calls need no ids, but many templates do.
void read_messages(Fields& fields, ChatRequest& chat) {
  std::deque<std::string> unanswered;
  int calls = 0;
  for (Fields& message : fields.objects("messages")) {
    message.only("images", nullptr);
    OrderedJson own = {{"role", lower_case(message.required_text("role"))},
                       {"content", message.text("content").value_or("")}};
    if (const auto thinking = message.text("thinking")) own["reasoning_content"] = *thinking;
    if (const auto name = message.text("tool_name")) own["name"] = *name;
    if (own["role"] == "assistant") unanswered.clear();
    for (Fields& call : message.objects("tool_calls")) {
      Fields function = call.required_object("function");
      unanswered.push_back(call.text("id").value_or(fmt::format("{:09}", ++calls)));
      own["tool_calls"].push_back(tool_call(unanswered.back(), function.required_text("name"),
                                            function.json().value("arguments", OrderedJson())));
    }
    if (own["role"] == "tool" && !unanswered.empty()) {
      own["tool_call_id"] = message.text("tool_call_id").value_or(unanswered.front());
      unanswered.pop_front();
    }
    chat.messages.push_back(std::move(own));
  }
}

class Answer {
 public:
  Answer(Call& call, Task& task, bool is_chat)
      : call_(call),
        task_(task),
        is_chat_(is_chat),
        streams_(call.fields().flag("stream").value_or(true)),
        unloads_(read_unload(call.fields())) {
    read_options(call.fields(), task);
  }

  // For a request with nothing to answer.
  void load_or_unload() {
    call_.fields().end();
    if (unloads_) {
      call_.catalog.unload(task_.model);
    } else {
      call_.catalog.lease(task_.model, *call_.request.cancel);
    }
    OrderedJson line = line_of({});
    line.update({{"done", true}, {"done_reason", unloads_ ? "unload" : "load"}});
    call_.reply(line);
  }

  void generate(bool gives_context) {
    Run run(call_, task_);
    const double load_seconds = seconds_since(start_);
    if (streams_) call_.begin_stream();
    while (const std::optional<Event> event = run.next()) {
      const bool has_text =
          !event->text().empty() || !event->text(ReplyPart::Kind::reasoning).empty();
      if (streams_ && (has_text || !event->scores.empty())) call_.stream(line_of(*event));
    }
    const Event& reply = run.reply(0);
    OrderedJson last = line_of(streams_ ? Event() : reply);
    add_calls(reply, last);
    if (streams_ && last.contains("message") && last["message"].contains("tool_calls")) {
      call_.stream(std::exchange(last, line_of({})));
    }
    last.update({{"done", true},
                 {"done_reason", is_cut(reply) ? "length" : "stop"},
                 {"total_duration", nanoseconds(seconds_since(start_))},
                 {"load_duration", nanoseconds(load_seconds)},
                 {"prompt_eval_count", reply.usage.prompt_tokens},
                 {"prompt_eval_cached_count", reply.usage.cached_tokens},
                 {"prompt_eval_duration", nanoseconds(reply.usage.prompt_seconds)},
                 {"eval_count", reply.usage.reply_tokens},
                 {"eval_duration", std::max<int64_t>(1, nanoseconds(reply.usage.reply_seconds))}});
    if (gives_context) {
      last["context"] = task_.prompts[0];
      for (const Token token : reply.tokens) last["context"].push_back(token);
    }
    if (unloads_) call_.catalog.unload(task_.model);
    streams_ ? call_.stream(std::move(last)) : call_.reply(last);
  }

 private:
  OrderedJson line_of(const Event& event) const {
    OrderedJson line = {{"model", task_.model.name}, {"created_at", rfc3339(std::time(nullptr))}};
    OrderedJson own = is_chat_ ? OrderedJson{{"role", "assistant"}, {"content", event.text()}}
                               : OrderedJson{{"response", event.text()}};
    if (const std::string thinking = event.text(ReplyPart::Kind::reasoning); !thinking.empty()) {
      own["thinking"] = thinking;
    }
    line.update(is_chat_ ? OrderedJson{{"message", std::move(own)}} : own);
    if (!event.scores.empty()) line["logprobs"] = scores_json(task_.model.tokenizer, event.scores);
    line["done"] = false;
    return line;
  }

  // Ollama has no form for part of a call.
  static void add_calls(const Event& reply, OrderedJson& line) {
    int index = 0;
    for (const ToolCall& call : calls_of(reply)) {
      const std::optional<OrderedJson> arguments = call.parsed();
      if (!arguments) continue;
      OrderedJson& own = line["message"]["tool_calls"].emplace_back(
          tool_call(new_call_id(), call.name, *arguments));
      own["function"]["index"] = index++;
    }
  }

  Call& call_;
  Task& task_;
  bool is_chat_;
  bool streams_;
  bool unloads_;
  Clock::time_point start_ = Clock::now();
};

}  // namespace

void accept_loading_options(Fields& options) {
  options.accept({"numa", "num_batch", "num_gpu", "main_gpu", "low_vram", "f16_kv", "logits_all",
                  "vocab_only", "use_mmap", "use_mlock", "embedding_only", "num_thread",
                  "num_keep"});
}

bool read_unload(Fields& fields) {
  const OrderedJson* time = fields.find("keep_alive");
  if (time == nullptr || !time->is_string()) return fields.number("keep_alive", -1e18, 1e18) == 0;
  const auto& text = time->get_ref<const std::string&>();
  if (text.find_first_of("0123456789") == std::string::npos)
    fields.refuse("keep_alive", "must be a duration, such as 5m");
  return text.starts_with('0') && text.find_first_of("123456789") == std::string::npos;
}

void chat(Call& call) {
  Task task(call);
  Fields& fields = call.fields();
  Answer answer(call, task, true);
  ChatRequest chat = read_output_options(fields);
  read_messages(fields, chat);
  for (Fields& tool : fields.objects("tools")) chat.tools.push_back(tool.json());
  read_tool_choice(fields, chat);
  if (chat.messages.empty()) return answer.load_or_unload();
  task.set_chat(chat);
  answer.generate(false);
}

void generate(Call& call) {
  Fields& fields = call.fields();
  const std::string prompt = fields.text("prompt").value_or("");
  const std::string suffix = fields.text("suffix").value_or("");
  const bool is_empty = prompt.empty() && suffix.empty();
  Task task(call, call.model(is_empty ? std::nullopt : std::optional(Ability::completion)));
  const Tokenizer& tokenizer = task.model.tokenizer;
  Answer answer(call, task, false);
  ChatRequest chat = read_output_options(fields);
  const std::string system = fields.text("system").value_or("");
  const std::vector<Token> context = read_ids(fields, "context", task.model);
  const bool is_raw = fields.flag("raw").value_or(false);
  fields.only("template", nullptr);
  fields.only("images", nullptr);
  if (is_empty) return answer.load_or_unload();

  if (is_raw || !suffix.empty() || !task.model.prompter.chat_template()) {
    if (!system.empty()) fields.refuse("system", "needs a chat template, so not raw or suffix");
    task.constrain(chat.constraint);
    task.add_text_prompt(suffix.empty() ? tokenizer.encode(prompt, {.special = true})
                                        : with_context("suffix", [&] {
                                            return tokenizer.encode_infill(prompt, suffix);
                                          }));
  } else {
    if (!system.empty()) chat.messages.push_back({{"role", "system"}, {"content", system}});
    chat.messages.push_back({{"role", "user"}, {"content", prompt}});
    task.set_chat(chat);
  }
  std::vector<Token>& tokens = task.prompts[0];
  if (!context.empty() && !tokens.empty() && tokens[0] == context[0] &&
      tokens[0] == tokenizer.bos() && tokenizer.encode("") == std::vector{tokens[0]}) {
    tokens.erase(tokens.begin());
  }
  tokens.insert(tokens.begin(), context.begin(), context.end());
  answer.generate(!is_raw);
}

}  // namespace puna::serving::ollama
