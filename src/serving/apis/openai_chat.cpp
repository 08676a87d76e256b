#include "serving/apis/openai.h"
#include "serving/apis/reading.h"
#include "serving/apis/routes.h"
#include "serving/apis/writing.h"

namespace puna::serving::openai {
namespace {

void read_chat_options(Fields& fields, CompletionRequest& request) {
  read_sampling(fields, request);
  read_max_tokens(fields, request, {"max_completion_tokens", "max_tokens", "n_predict"});
  request.options.choices = fields.integer("n", 1, kMostChoicesOfPrompt).value_or(1);
  const int alternatives = fields.integer("top_logprobs", 0, kMostAlternatives).value_or(0);
  const int asked_natively = fields.integer("n_probs", 0, kMostAlternatives).value_or(0);
  if (fields.flag("logprobs").value_or(asked_natively > 0)) {
    request.options.scores = {std::max(alternatives, asked_natively)};
  } else if (alternatives > 0) {
    fields.refuse("top_logprobs", "needs logprobs to be true");
  }
  accept_openai_bookkeeping(fields);
  fields.only("modalities", OrderedJson::array({"text"}));
  fields.hint_unless("verbosity", "medium");
  fields.hint_unless("echo", false);
  fields.accept({"return_tokens"});  // llama-server too ignores it outside /completion
  fields.only("post_sampling_probs", false);
}

// The objects by which OpenRouter's and Anthropic's clients set the reasoning of a chat completion.
void read_reasoning_objects(Fields& fields, ChatRequest& chat) {
  for (const std::string& key : fields.spellings({"reasoning", "thinking"})) {
    if (!fields.json().at(key).is_object()) continue;
    Fields reasoning = fields.required_object(key);
    if (const auto type = reasoning.text("type")) chat.reasons = type != "disabled";
    if (const auto enabled = reasoning.flag("enabled")) chat.reasons = enabled;
    set_effort(chat, reasoning.text("effort"));
    for (const std::string& budget : reasoning.spellings({"max_tokens", "budget_tokens"})) {
      limit_reasoning(chat, reasoning.integer(budget, -1));
    }
    reasoning.end();
  }
}

// Brings the older forms of a message to the present one.
OrderedJson read_chat_message(Fields& message) {
  OrderedJson own = message.json();
  const std::optional<std::string> role = message.text("role");
  if (role == "user") message.get("content");
  if (message.find("images") != nullptr) add_images(message, own["content"]);
  if (role == "assistant") {
    message.hint_unless("audio", nullptr);
  } else {
    message.only("audio", nullptr);
  }
  if (message.is_strict()) {
    message.only("function_call", nullptr);
  } else if (role == "function") {
    own["role"] = "tool";
  } else if (auto call = message.object("function_call");
             call && !call->json().empty() && !message.find("tool_calls")) {
    own["tool_calls"].push_back(
        tool_call("", call->required_text("name"), call->text("arguments").value_or("{}")));
    own["tool_calls"][0].erase("id");
  }
  for (const char* key : {"images", "audio", "function_call"}) own.erase(key);
  return own;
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

// `calls` counts the tool calls that the choice has begun.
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

class ChatTranslator final : public CompletionTranslator {
 public:
  explicit ChatTranslator(ApiRequest& api) : CompletionTranslator(api) {
    read_chat_options(api.fields(), request);
    read_response_options("chatcmpl-", "chat.completion", kMostLogprobs);
    if (api.streams) envelope_["object"] = "chat.completion.chunk";
    if (api.streams && ends_with_usage_) envelope_["usage"] = nullptr;
  }

 private:
  // `key` is "message" or "delta".
  Chunk choice_of(const Event& event, const Event& reply, const char* key,
                  OrderedJson message) const {
    OrderedJson logprobs;
    if (request.options.scores) {
      logprobs = {{"content", scores_json(request.model.tokenizer, event.scores)},
                  {"refusal", nullptr}};
    }
    return {{{"index", event.choice},
             {key, std::move(message)},
             {"logprobs", std::move(logprobs)},
             {"finish_reason", event.finish ? finish_reason(reply) : nullptr}},
            event.text()};
  }

  Chunk write_choice(const Event& reply) override {
    return choice_of(reply, reply, "message", message_json(reply));
  }

  // The role, the new text and the finish reason each have a chunk of their own.
  std::vector<Chunk> stream_chunks(const Event& event, const Event& reply) override {
    std::vector<Chunk> chunks;
    const auto add = [&](const Event& part, OrderedJson delta) {
      chunks.push_back(chunk_of(part, choice_of(part, reply, "delta", std::move(delta))));
    };
    // The role waits for the first token, by which clients time the prefill.
    if (!calls_.contains(event.choice)) {
      add({.choice = event.choice, .usage = event.usage}, {{"role", "assistant"}, {"content", ""}});
    }
    Event content = event;
    content.finish.reset();
    OrderedJson delta = delta_json(event, calls_[event.choice]);
    if (!delta.empty() || !event.scores.empty()) add(content, std::move(delta));
    if (event.finish) {
      add({.choice = event.choice, .usage = event.usage, .finish = event.finish},
          OrderedJson::object());
    }
    return chunks;
  }

  std::map<int, int> calls_;  // tool calls so far, for each choice that has had an event
};

}  // namespace

ChatRequest read_chat(Fields& fields) {
  ChatRequest chat;
  fields.get("messages");
  for (Fields& message : fields.objects("messages"))
    chat.messages.push_back(read_chat_message(message));
  read_function_tools(fields, chat);
  read_tool_choice(fields, chat);
  read_template_options(fields, chat);
  read_reasoning_objects(fields, chat);
  set_effort(chat, fields.text("reasoning_effort"));
  chat.constraint = read_constraint(fields);
  return chat;
}

std::unique_ptr<CompletionTranslator> read_chat_completion(ApiRequest& api) {
  auto translator = std::make_unique<ChatTranslator>(api);
  translator->request.set_chat(read_chat(api.fields()));
  return translator;
}

OrderedJson chat(ApiRequest& api) { return read_chat_completion(api)->answer(); }

OrderedJson apply_template(ApiRequest& api) {
  ChatTranslator translator(api);
  const ChatRequest chat = read_chat(api.fields());
  api.fields().end();
  const MarkedText prompt = translator.request.render(chat);
  for (const std::string& warning : translator.request.warnings) api.warnings.add(warning);
  return {{"prompt", prompt.bytes}};
}

}  // namespace puna::serving::openai
