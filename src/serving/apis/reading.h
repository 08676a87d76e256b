#pragma once

#include "serving/apis/fields.h"
#include "serving/requests/completion.h"
#include "text/chat/messages.h"

// Readers for the fields that several APIs share.
namespace puna::serving {

inline constexpr int kMostAlternatives = 100;
inline constexpr int kMostChoicesOfPrompt = 128;
// The most logprobs in a response that is not streamed, since each takes about 1 kB to write.
inline constexpr size_t kMostLogprobs = 1'000'000;

// The fields that set up the sampler chain. `tokenizer` may be null.
void read_sampler_steps(Fields& fields, const Tokenizer* tokenizer, SamplerSettings& sampler);
// The sampler chain, and the seed, biases, `stop`, caching and `lora`.
void read_sampling(Fields& fields, CompletionRequest& request);
// The same from `extra_params`, where llama-server takes them in other makers' APIs.
void read_extra_params(Fields& fields, CompletionRequest& request);
// From the first of `keys` that is given. A negative value means no limit. A limit in another
// engine's spelling holds too.
void read_max_tokens(Fields& fields, CompletionRequest& request, Keys keys, int lowest = -1);
void read_stops(Fields& fields, CompletionRequest& request, std::string_view key);
// `stop`, in this and other engines' spellings.
void read_all_stops(Fields& fields, CompletionRequest& request);
// Starts from llama.cpp's sampler order and penalty windows, as llama-server and Ollama do.
void use_llama_defaults(CompletionRequest& request);
// From `lora`, a list of ids and scales. An adapter that it leaves out gets 0, unless it is empty.
std::vector<float> read_adapter_scales(Fields& fields, const Plan& plan);

Token read_id(const OrderedJson& id, const ServedModel& model, const Fields& fields,
              std::string_view key);
std::vector<Token> read_ids(Fields& fields, std::string_view key, const ServedModel& model);

// One prompt or a list of them. Each is a text, or a list of ids that may have texts among them.
std::vector<const OrderedJson*> list_prompts(Fields& fields, std::string_view key);
// Tokenizes one of those. It may spell control tokens, since the client has applied any template.
std::vector<Token> encode_prompt(const OrderedJson& prompt, const ServedModel& model,
                                 const Fields& fields, std::string_view key);

// A message's content: a string, or a list of parts that each have one of `types` and a text.
std::string read_parts(Fields& fields, std::string_view key, Keys types);

void set_constraint(std::optional<Constraint>& constraint, Constraint another);
// A grammar, regex, choice or schema, in llama-server's, vLLM's or OpenAI's spelling.
std::optional<Constraint> read_constraint(Fields& fields);
// An output format of type text, json_object or json_schema, as OpenAI and Anthropic have it.
void read_format(Fields& format, std::optional<Constraint>& constraint);

// llama-server's fields for the template and for reasoning.
void read_template_options(Fields& fields, ChatRequest& chat);
void set_effort(ChatRequest& chat, const std::optional<std::string>& effort);
// Lowers the reasoning budget to `budget`, if that is given and not negative.
void limit_reasoning(ChatRequest& chat, std::optional<int> budget);
// `tools`, as chat completions and Ollama have them. A built-in tool is a hint.
void read_function_tools(Fields& fields, ChatRequest& chat);
// Appends Ollama's `images` of a message to its content, as OpenAI's content parts.
void add_images(Fields& message, OrderedJson& content);
// OpenAI's `tool_choice` and `parallel_tool_calls`, for chat completions and responses.
// `name_of` gives the function that an object there stands for, or nothing for a built-in tool.
using ChosenName = std::function<std::optional<std::string>(Fields& choice)>;
void read_tool_choice(Fields& fields, ChatRequest& chat, const ChosenName& name_of = {});
// A tool that only a hosted service has is a hint, unless `tool_choice` demands it.
void hint_built_in_tool(Fields& tool, const std::string& type);
[[noreturn]] void refuse_built_in_tool(const Fields& fields, const std::string& type);
// Reports a tool's unread fields. They are never refused.
void end_tool(const Fields& tool);

// A message's part for media, in OpenAI's shape. No model reads media yet, so it has only its type.
OrderedJson media_part(const std::string& type);
OrderedJson tool_call(const std::string& id, const std::string& name, OrderedJson arguments);

// Returns whether to end a stream with its usage.
bool read_stream_options(Fields& fields);
void accept_openai_bookkeeping(Fields& fields);

}  // namespace puna::serving
