#include "base/text.h"
#include "serving/apis/reading.h"
#include "serving/apis/responses/history.h"
#include "serving/apis/responses/writer.h"
#include "serving/apis/routes.h"

namespace puna::serving::openai {
namespace {

// What a request shows to the model.
struct ResponseInput {
  explicit ResponseInput(ApiRequest& api) : tools(api.fields()), history(api, tools) {}

  ToolSet tools;
  History history;
};

ChatRequest read_conversation(Fields& fields, const ResponseInput& input) {
  ChatRequest chat{.messages = input.history.messages()};
  if (const auto text = fields.text("instructions")) {
    chat.messages.insert(chat.messages.begin(),
                         OrderedJson{{"role", "system"}, {"content", *text}});
  }
  if (fields.find("conversation") != nullptr) {
    fields.refuse("conversation", "is not supported; use previous_response_id");
  }
  fields.only("prompt", nullptr);  // a prompt that the hosted service keeps
  input.tools.offer(fields, chat);
  read_template_options(fields, chat);
  chat.constraint = read_constraint(fields);
  if (auto reasoning = fields.object("reasoning")) {
    set_effort(chat, reasoning->text("effort"));
    reasoning->accept({"summary", "generate_summary"});
    reasoning->hint_unless("context", "auto");
    reasoning->hint_unless("mode", "standard");
    reasoning->end();
  }
  if (auto text = fields.object("text")) {
    if (auto format = text->object("format")) read_format(*format, chat.constraint);
    text->hint_unless("verbosity", "medium");
    text->end();
  }
  fields.hint_unless("truncation", "disabled");
  return chat;
}

std::string id_in_url(const ApiRequest& api) {
  const std::string_view path = trim_end(path_of(api.url), "/");
  return std::string(path.substr(path.rfind('/') + 1));
}

}  // namespace

OrderedJson responses(ApiRequest& api) {
  CompletionRequest request = api.new_completion();
  Fields& fields = api.fields();
  read_sampling(fields, request);
  read_extra_params(fields, request);
  read_max_tokens(fields, request, {"max_output_tokens"}, 1);
  const auto included = fields.texts("include").value_or(std::vector<std::string>());
  const int alternatives = fields.integer("top_logprobs", 0, kMostAlternatives).value_or(0);
  if (alternatives > 0 || std::ranges::count(included, "message.output_text.logprobs") > 0) {
    request.options.scores = {alternatives};
  }
  ResponseInput input(api);
  request.set_chat(read_conversation(fields, input));
  api.read_stream();
  read_stream_options(fields);
  const bool stores = fields.flag("store").value_or(true) && api.store != nullptr;
  accept_openai_bookkeeping(fields);
  fields.accept({"max_tool_calls"});  // it limits built-in tools, and Puna has none
  fields.hint_unless("background", false);

  std::optional<ResponseWriter> writer;
  try {
    const auto completion = api.start(request);
    writer.emplace(api, request, input.tools, stores);
    while (const auto event = api.next_event(*completion, [&] { writer->keep_alive(); })) {
      writer->add(*event);
    }
    OrderedJson& response = writer->finish(completion->replies()[0]);
    if (stores && !input.history.store(response)) {
      response["store"] = false;
      api.warnings.add("the response was not stored, since its conversation is too large");
    }
    return writer->deliver();
  } catch (const std::exception& thrown) {
    // As at OpenAI, a stream reports an overflow as its failure. Codex knows it in no other form.
    const ApiError error = to_api_error(thrown);
    if (!writer && api.streams && error.code == "context_length_exceeded") {
      api.stream->begin();
      writer.emplace(api, request, input.tools, false);
    }
    if (writer) writer->send_failure(error);
    throw;
  }
}

OrderedJson count_response_tokens(ApiRequest& api) {
  CompletionRequest request = api.new_completion();
  const ResponseInput input(api);
  request.set_chat(read_conversation(api.fields(), input));
  api.fields().end_without_reply();
  return {{"object", "response.input_tokens"}, {"input_tokens", request.prompts[0].size()}};
}

OrderedJson get_response(ApiRequest& api) { return stored_response(api, id_in_url(api)); }

OrderedJson delete_response(ApiRequest& api) {
  const std::string id = id_in_url(api);
  erase_response(api, id);
  return {{"id", id}, {"object", "response"}, {"deleted", true}};
}

}  // namespace puna::serving::openai
