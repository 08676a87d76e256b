#pragma once

#include "serving/apis/api_request.h"
#include "serving/requests/pooling.h"

// The readers and writers of the four routes that the C interface offers too.
namespace puna::serving::openai {

// A chunk of a stream, or a whole response.
struct Chunk {
  OrderedJson json;
  std::string text = {};  // the first choice's, as `json` has it
};

// Reads the request of /v1/completions or /v1/chat/completions, and writes its response.
class CompletionTranslator {
 public:
  virtual ~CompletionTranslator() = default;

  // The chunks that an event adds to the response. Unless it streams, only the last adds one.
  std::vector<Chunk> write(const Completion& completion, const Event& event);
  // Runs the request as a route's Handler does.
  OrderedJson answer();

  CompletionRequest request;

 protected:
  explicit CompletionTranslator(ApiRequest& api) : request(api.new_completion()), api_(api) {}

  // Reads whether and how to stream, and names the response.
  void read_response_options(const char* id_prefix, const char* object, size_t max_logprobs);
  // A chunk with one item of `choices`, which `event` has brought.
  Chunk chunk_of(const Event& event, Chunk choice) const;

  // One item of `choices`, for a whole reply.
  virtual Chunk write_choice(const Event& reply) = 0;
  // `reply` is the choice's events so far, with `event`.
  virtual std::vector<Chunk> stream_chunks(const Event& event, const Event& reply) = 0;

  ApiRequest& api_;
  OrderedJson envelope_;  // what every chunk repeats
  bool ends_with_usage_ = false;
  bool times_each_token_ = false;
};

std::unique_ptr<CompletionTranslator> read_text_completion(ApiRequest& api);
std::unique_ptr<CompletionTranslator> read_chat_completion(ApiRequest& api);
// The part of a chat completion that decides its prompt.
ChatRequest read_chat(Fields& fields);

EmbedRequest read_embeddings(ApiRequest& api);
bool wants_base64(Fields& fields);
OrderedJson embeddings_json(ApiRequest& api, const EmbedRequest& request, const EmbedReply& reply);

// With `documents` it has the shape of Jina's API, and with `texts` that of Hugging Face's TEI.
RerankRequest read_rerank(ApiRequest& api);
OrderedJson rerank_json(ApiRequest& api, const RerankRequest& request,
                        std::span<const RankedDocument> ranking);

}  // namespace puna::serving::openai
