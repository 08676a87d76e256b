#pragma once

#include "serving/requests/task.h"

// The parts of requests that several APIs share.
namespace puna::serving {

inline constexpr int kMostAlternatives = 100;
inline constexpr int kMostChoicesOfPrompt = 128;

std::vector<Token> read_ids(Fields& fields, std::string_view key, const ServedModel& model);

// One prompt or a list of them. Each is a text, or a list of ids that may have texts among them.
std::vector<const OrderedJson*> list_prompts(Fields& fields, std::string_view key);
// A raw text is the caller's own template, so it may spell control tokens.
std::vector<Token> encode_prompt(const OrderedJson& prompt, const ServedModel& model,
                                 const Fields& fields, std::string_view key);

// A string, or a list of parts that each have one of `types` and a text.
std::string read_parts(Fields& fields, std::string_view key, Keys types);

void set_constraint(std::optional<Constraint>& constraint, Constraint another);
// llama-server's and vLLM's fields, and OpenAI's response_format.
std::optional<Constraint> read_constraint(Fields& fields);
// Of type text, json_object or json_schema, as OpenAI and Anthropic have it.
void read_format(Fields& format, std::optional<Constraint>& constraint);

// llama-server's fields for the template and for reasoning.
void read_template_options(Fields& fields, ChatRequest& chat);
void set_effort(ChatRequest& chat, const std::optional<std::string>& effort);
// OpenAI's, as chat completions and responses have them.
void read_tool_choice(Fields& fields, ChatRequest& chat);
OrderedJson tool_call(const std::string& id, const std::string& name, OrderedJson arguments);

// Whether to end a stream with its usage.
bool read_stream_options(Fields& fields);
void accept_openai_bookkeeping(Fields& fields);

}  // namespace puna::serving
