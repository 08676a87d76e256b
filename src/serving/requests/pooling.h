#pragma once

#include <variant>

#include "serving/requests/context.h"

// Embedding and reranking: the requests that pool a text's hidden states, and generate nothing.
namespace puna::serving {

struct PoolingRequest {
  const ServedModel& model;
  std::vector<float> adapter_scales = {};     // empty for the model's present ones
  std::string inputs_name = {};               // what an error calls the list of inputs
  int max_tokens = 0;                         // of one input; 0 for the model's limit
  std::optional<Truncation> truncation = {};  // without it, an input that is too long is refused
  std::function<void(std::string_view)> warn = {};  // is told of each cut
};

struct EmbedRequest : PoolingRequest {
  std::vector<std::variant<std::string, std::vector<Token>>> inputs = {};
  std::optional<int> dimensions = {};  // keeps only that many of the first values
  bool normalises = true;              // to length 1, after that cut
};

struct EmbedReply {
  std::vector<std::vector<float>> rows;  // one for each input
  double load_seconds;                   // spent waiting for the model
};

struct RerankRequest : PoolingRequest {
  std::string query = {};
  std::vector<std::string> documents = {};
  size_t top_n = SIZE_MAX;
};

struct RankedDocument {
  size_t index;
  double relevance;  // from 0 to 1
};

// Both load the model if need be, and wait for the result.
EmbedReply embed(RequestContext& context, const EmbedRequest& request);
std::vector<RankedDocument> rerank(RequestContext& context, const RerankRequest& request);

}  // namespace puna::serving
