#pragma once

// Each turns one kind of request into a Task or into embeddings, and the answer into its own shape.
namespace puna {
struct ChatRequest;
}

namespace puna::serving {

class Call;
class Fields;

namespace openai {
void models(Call& call);
ChatRequest read_chat(Fields& fields);
void chat(Call& call);
void apply_template(Call& call);
void completions(Call& call);
void responses(Call& call);
void count_response_tokens(Call& call);
void embeddings(Call& call);
}  // namespace openai

namespace anthropic {
void messages(Call& call);
void count_tokens(Call& call);
}  // namespace anthropic

namespace ollama {
void chat(Call& call);
void generate(Call& call);
void embed(Call& call);
void embed_one(Call& call);
void tags(Call& call);
void show(Call& call);
void ps(Call& call);
void version(Call& call);
}  // namespace ollama

namespace llama {
void completion(Call& call);
void infill(Call& call);
void tokenize(Call& call);
void detokenize(Call& call);
void embeddings(Call& call);
void rerank(Call& call);
void props(Call& call);
void metrics(Call& call);
void adapters(Call& call);
void set_adapters(Call& call);
}  // namespace llama

}  // namespace puna::serving
