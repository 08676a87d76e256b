#include "serving/apis/apis.h"
#include "serving/apis/encoding.h"
#include "serving/apis/reading.h"
#include "serving/apis/writing.h"

namespace puna::serving::openai {
namespace {

struct Wishes {
  bool streams = false;
  bool ends_with_usage = false;
  bool times_each_token = false;
};

Wishes read_options(Fields& fields, Task& task) {
  task.read_sampling(fields);
  task.read_max_tokens(fields, {"max_completion_tokens", "max_tokens", "n_predict"});
  task.options.choices = fields.integer("n", 1, kMostChoicesOfPrompt).value_or(1);
  const int alternatives = fields.integer("top_logprobs", 0, kMostAlternatives).value_or(0);
  const int asked_natively = fields.integer("n_probs", 0, kMostAlternatives).value_or(0);
  if (fields.flag("logprobs").value_or(asked_natively > 0)) {
    task.options.scores = {std::max(alternatives, asked_natively)};
  } else if (alternatives > 0) {
    fields.refuse("top_logprobs", "needs logprobs to be true");
  }
  accept_openai_bookkeeping(fields);
  fields.only("modalities", OrderedJson::array({"text"}));
  fields.only("verbosity", "medium");
  fields.only("echo", false);
  fields.accept({"return_tokens"});  // which llama-server too heeds only for /completion
  fields.only("post_sampling_probs", false);
  return {fields.flag("stream").value_or(false), read_stream_options(fields),
          fields.flag("timings_per_token").value_or(false)};
}

OrderedJson choice_json(const Task& task, const Event& event, const Event& reply, const char* key,
                        OrderedJson message) {
  OrderedJson logprobs;
  if (task.options.scores) {
    logprobs = {{"content", scores_json(task.model.tokenizer, event.scores)}, {"refusal", nullptr}};
  }
  return {{"index", event.choice},
          {key, std::move(message)},
          {"logprobs", std::move(logprobs)},
          {"finish_reason", event.finish ? finish_reason(reply) : nullptr}};
}

OrderedJson message_json(const Event& reply) {
  const std::string text = reply.text();
  OrderedJson message = {{"role", "assistant"}, {"content", text}, {"refusal", nullptr}};
  if (text.empty() && has_calls(reply)) message["content"] = nullptr;
  if (const std::string reasoning = reply.text(ReplyPart::Kind::reasoning); !reasoning.empty()) {
    message["reasoning_content"] = reasoning;
  }
  for (const ToolCall& call : calls_of(reply)) {
    message["tool_calls"].push_back(tool_call(new_call_id(), call.name, call.arguments));
  }
  return message;
}

// `calls` counts those that the choice has begun.
OrderedJson delta_json(const Event& event, int& calls) {
  OrderedJson delta = OrderedJson::object();
  for (const ReplyPart& piece : event.pieces) {
    if (piece.kind == ReplyPart::Kind::call) {
      delta["tool_calls"].emplace_back(tool_call(new_call_id(), piece.text, ""))["index"] = calls++;
    } else if (piece.kind == ReplyPart::Kind::arguments) {
      OrderedJson& list = delta["tool_calls"];
      if (list.empty()) list.push_back({{"index", calls - 1}});
      list.back()["function"]["arguments"] = piece.text;
    } else {
      delta[piece.kind == ReplyPart::Kind::text ? "content" : "reasoning_content"] =
          event.text(piece.kind);
    }
  }
  return delta;
}

void stream(Call& call, const Task& task, const Wishes& wishes, Run& run, OrderedJson chunk) {
  call.begin_stream();
  chunk["object"] = "chat.completion.chunk";
  if (wishes.ends_with_usage) chunk["usage"] = nullptr;
  const auto send = [&](const Event& event, OrderedJson delta) {
    OrderedJson own = chunk;
    own["choices"].push_back(
        choice_json(task, event, run.reply(event.choice), "delta", std::move(delta)));
    if (event.finish || wishes.times_each_token) own["timings"] = timings_json(event.usage);
    call.stream(std::move(own));
  };
  std::map<int, int> calls;  // by choice, from its first event on
  while (std::optional<Event> event = run.next()) {
    // The role waits for the first token, by which clients time the prompt.
    if (!calls.contains(event->choice)) {
      send({.choice = event->choice, .usage = event->usage},
           {{"role", "assistant"}, {"content", ""}});
    }
    const Event end{
        .choice = event->choice, .usage = event->usage, .finish = std::exchange(event->finish, {})};
    OrderedJson delta = delta_json(*event, calls[event->choice]);
    if (!delta.empty() || !event->scores.empty()) send(*event, std::move(delta));
    if (end.finish) send(end, OrderedJson::object());
  }
  chunk["usage"] = usage_json(run.usage());
  if (wishes.ends_with_usage) call.stream(std::move(chunk));
  call.end_stream();
}

}  // namespace

ChatRequest read_chat(Fields& fields) {
  ChatRequest chat;
  fields.get("messages");
  for (Fields& message : fields.objects("messages")) {
    message.only("function_call", nullptr);
    if (message.text("role") == "user") message.get("content");
    message.only("audio", nullptr);
    message.only("images", nullptr);
    chat.messages.push_back(message.json());
  }
  for (Fields& tool : fields.objects("tools")) {
    tool.one_of("type", {"function"});
    chat.tools.push_back(tool.json());
  }
  read_tool_choice(fields, chat);
  read_template_options(fields, chat);
  set_effort(chat, fields.text("reasoning_effort"));
  chat.constraint = read_constraint(fields);
  return chat;
}

void chat(Call& call) {
  Task task(call);
  const Wishes wishes = read_options(call.fields(), task);
  task.set_chat(read_chat(call.fields()));
  Run run(call, task);
  OrderedJson response = {{"id", random_id("chatcmpl-")},
                          {"object", "chat.completion"},
                          {"created", std::time(nullptr)},
                          {"model", task.model.name},
                          {"system_fingerprint", "puna-" PUNA_VERSION},
                          {"choices", OrderedJson::array()}};
  if (wishes.streams) return stream(call, task, wishes, run, std::move(response));
  for (const Event& reply : run.replies()) {
    response["choices"].push_back(choice_json(task, reply, reply, "message", message_json(reply)));
  }
  response["usage"] = usage_json(run.usage());
  response["timings"] = timings_json(run.usage());
  call.reply(std::move(response));
}

void apply_template(Call& call) {
  Task task(call);
  read_options(call.fields(), task);
  const ChatRequest chat = read_chat(call.fields());
  call.fields().end();
  call.reply({{"prompt", task.render(chat).bytes}});
}

}  // namespace puna::serving::openai
