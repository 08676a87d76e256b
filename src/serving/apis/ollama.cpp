#include "base/text.h"
#include "serving/apis/reading.h"
#include "serving/apis/routes.h"
#include "serving/apis/writing.h"

namespace puna::serving::ollama {
namespace {

void read_options(Fields& fields, CompletionRequest& request) {
  const int alternatives = fields.integer("top_logprobs", 0, kMostAlternatives).value_or(0);
  if (fields.flag("logprobs").value_or(alternatives > 0)) request.options.scores = {alternatives};
  // Neither matters while the prompt fits, and a prompt that does not fit is refused.
  fields.accept({"truncate", "shift"});
  use_llama_defaults(request);
  if (std::optional<Fields> options = fields.object("options")) {
    read_sampling(*options, request);
    read_max_tokens(*options, request, {"num_predict"}, -2);
    request.options.context_size = std::max(0, options->integer("num_ctx", -1).value_or(0));
    accept_loading_options(*options);
    options->end();
  }
  if (fields.is_strict()) return;
  // Open WebUI and others put these beside `options`.
  read_max_tokens(fields, request, {});
  read_all_stops(fields, request);
}

ChatRequest read_output_options(Fields& fields) {
  ChatRequest chat{.continues_last_message = true};
  chat.constraint = read_constraint(fields);
  if (const OrderedJson* format = fields.find("format"); format != nullptr && *format != "") {
    if (!format->is_object()) fields.one_of("format", {"json"});
    OrderedJson schema = format->is_object() ? *format : OrderedJson{{"type", "object"}};
    close_objects(schema);  // Ollama forbids other keys unasked, and its clients rely on that
    set_constraint(chat.constraint, {Constraint::Kind::schema, to_text(schema)});
  }
  read_template_options(fields, chat);
  if (const OrderedJson* think = fields.find("think")) {
    chat.reasons = think->is_string() || fields.flag("think") == true;
    if (think->is_string()) set_effort(chat, fields.text("think"));
  }
  return chat;
}

// Ollama's tool calls need no ids, but many templates do, so missing ones are made up. A result
// with no id is later matched to its call by the tool's name.
void read_messages(Fields& fields, ChatRequest& chat) {
  int calls = 0;
  for (Fields& message : fields.objects("messages")) {
    OrderedJson own = {{"role", lower_case(message.required_text("role"))},
                       {"content", message.text("content").value_or("")}};
    add_images(message, own["content"]);
    for (const auto& [key, own_key] : {std::pair("thinking", "reasoning_content"),
                                       {"name", "name"},
                                       {"tool_name", "name"},
                                       {"tool_call_id", "tool_call_id"}}) {
      if (const auto text = message.text(key); text && !text->empty()) own[own_key] = *text;
    }
    for (Fields& call : message.objects("tool_calls")) {
      Fields function = call.required_object("function");
      const std::string id = call.text("id").value_or("");
      own["tool_calls"].push_back(tool_call(id.empty() ? fmt::format("{:09}", ++calls) : id,
                                            function.required_text("name"),
                                            function.json().value("arguments", OrderedJson())));
    }
    chat.messages.push_back(std::move(own));
  }
}

// Reads what /api/chat and /api/generate share, and writes their response.
class Translator {
 public:
  Translator(ApiRequest& api, CompletionRequest& request, bool is_chat)
      : api_(api), request_(request), is_chat_(is_chat) {
    api.read_stream(true);
    unloads_ = read_unload(api.fields());
    read_options(api.fields(), request);
  }

  // For a request with no prompt or messages.
  OrderedJson load_or_unload() {
    api_.fields().end_without_reply();
    if (unloads_) {
      api_.catalog.unload(request_.model);
    } else {
      api_.catalog.lease(request_.model, *api_.cancel);
    }
    OrderedJson line = line_of({});
    line.update({{"done", true}, {"done_reason", unloads_ ? "unload" : "load"}});
    return line;
  }

  OrderedJson generate(bool gives_context) {
    const auto completion = api_.start(request_);
    const double load_seconds = seconds_since(start_);
    while (const std::optional<Event> event = api_.next_event(*completion)) {
      if (!api_.streams) continue;
      const bool has_text =
          !event->text().empty() || !event->text(ReplyPart::Kind::reasoning).empty();
      if (has_text || !event->scores.empty()) api_.send_event(line_of(*event));
    }
    const Event& reply = completion->replies()[0];
    OrderedJson last = line_of(api_.streams ? Event() : reply);
    add_calls(reply, last);
    if (api_.streams && last.contains("message") && last["message"].contains("tool_calls")) {
      api_.send_event(std::exchange(last, line_of({})));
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
      last["context"] = request_.prompts[0];
      for (const Token token : reply.tokens) last["context"].push_back(token);
    }
    if (unloads_) api_.catalog.unload(request_.model);
    return last;
  }

 private:
  OrderedJson line_of(const Event& event) const {
    OrderedJson line = {{"model", request_.model.name},
                        {"created_at", rfc3339(std::time(nullptr))}};
    OrderedJson own = is_chat_ ? OrderedJson{{"role", "assistant"}, {"content", event.text()}}
                               : OrderedJson{{"response", event.text()}};
    if (const std::string thinking = event.text(ReplyPart::Kind::reasoning); !thinking.empty()) {
      own["thinking"] = thinking;
    }
    line.update(is_chat_ ? OrderedJson{{"message", std::move(own)}} : own);
    if (!event.scores.empty())
      line["logprobs"] = scores_json(request_.model.tokenizer, event.scores);
    line["done"] = false;
    return line;
  }

  // Tool calls are sent whole at the end, since Ollama cannot stream part of one.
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

  ApiRequest& api_;
  CompletionRequest& request_;
  bool is_chat_;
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

OrderedJson chat(ApiRequest& api) {
  CompletionRequest request = api.new_completion();
  Fields& fields = api.fields();
  Translator translator(api, request, true);
  ChatRequest chat = read_output_options(fields);
  read_messages(fields, chat);
  read_function_tools(fields, chat);
  read_tool_choice(fields, chat);
  if (chat.messages.empty()) return translator.load_or_unload();
  request.set_chat(chat);
  return translator.generate(false);
}

OrderedJson generate(ApiRequest& api) {
  Fields& fields = api.fields();
  const std::string prompt = fields.text("prompt").value_or("");
  const std::string suffix = fields.text("suffix").value_or("");
  const bool is_empty = prompt.empty() && suffix.empty();
  CompletionRequest request(
      api, api.model(is_empty ? std::nullopt : std::optional(Ability::completion)));
  const Tokenizer& tokenizer = request.model.tokenizer;
  Translator translator(api, request, false);
  ChatRequest chat = read_output_options(fields);
  const std::string system = fields.text("system").value_or("");
  const std::vector<Token> context = read_ids(fields, "context", request.model);
  const bool is_raw = fields.flag("raw").value_or(false);
  fields.only("template", nullptr);
  fields.only("images", nullptr);
  if (is_empty) return translator.load_or_unload();

  if (is_raw || !suffix.empty() || !request.model.prompter.chat_template()) {
    if (!system.empty()) fields.refuse("system", "needs a chat template, so not raw or suffix");
    request.constrain(chat.constraint);
    if (suffix.empty()) {
      request.add_raw_prompt(tokenizer.encode(prompt, {.special = true}));
    } else {
      request.add_infill_prompt(prompt, suffix);
    }
  } else {
    if (!system.empty()) chat.messages.push_back({{"role", "system"}, {"content", system}});
    chat.messages.push_back({{"role", "user"}, {"content", prompt}});
    request.set_chat(chat);
  }
  std::vector<Token>& tokens = request.prompts[0];
  if (!context.empty() && !tokens.empty() && tokens[0] == context[0] &&
      tokens[0] == tokenizer.bos() && tokenizer.encode("") == std::vector{tokens[0]}) {
    tokens.erase(tokens.begin());
  }
  tokens.insert(tokens.begin(), context.begin(), context.end());
  return translator.generate(!is_raw);
}

}  // namespace puna::serving::ollama
