#include "serving/requests/pooling.h"

#include <cmath>

#include "base/portable_math.h"

namespace puna::serving {
namespace {

constexpr uint64_t kBytesPerInput = 2048;
// A number of an embedding: as a float, in the response's JSON and in its text.
constexpr uint64_t kBytesPerDimension = 64;

using Encode = std::function<CutText(const Embedder&, size_t index)>;

// Tokenizes one input, and names it in any error.
TokenPair encode_input(const PoolingRequest& request, const Embedder& embedder, size_t index,
                       const Encode& encode) {
  const std::string name = fmt::format("{}[{}]", request.inputs_name, index);
  CutText cut;
  TokenPair& text = cut.text;
  try {
    cut = with_context(name, [&] { return encode(embedder, index); });
    if (text.ids.empty()) fail("{} has no tokens", name);
  } catch (const Error& error) {
    throw RequestError(RequestError::invalid, error.what(), request.inputs_name);
  }
  if (request.max_tokens > 0 && std::ssize(text.ids) > request.max_tokens) {
    fail("{}: {} tokens are over the limit of {}; split the text, or raise num_ctx", name,
         text.ids.size(), request.max_tokens);
  }
  if (cut.tokens_cut > 0 && request.warn) {
    request.warn(fmt::format("{} was truncated from {} to {} tokens, at its {}", name,
                             text.ids.size() + cut.tokens_cut, text.ids.size(),
                             request.truncation->keeps_end ? "start" : "end"));
  }
  return std::move(text);
}

EmbedReply pool_inputs(RequestContext& context, const PoolingRequest& request, size_t count,
                       const Encode& encode) {
  const ServedModel& model = request.model;
  const Clock::time_point start = Clock::now();
  const std::shared_ptr<Engine> engine = context.catalog.lease(model, *context.cancel);
  const double load_seconds = seconds_since(start);
  std::vector<TokenPair> texts;
  for (size_t i = 0; i < count; ++i) {
    TokenPair& text = texts.emplace_back(encode_input(request, engine->embedder(), i, encode));
    text.ids.shrink_to_fit();  // after truncation
    text.types.shrink_to_fit();
    context.usage.prompt_tokens += int(text.ids.size());
    // A reranker's query is part of every input, so these can be far more than the body.
    context.memory->hold_prompts(text.ids.size() + text.types.size(), kBytesPerInput);
    if (*context.cancel) throw cancelled();
  }
  context.memory->end_preparing();
  context.memory->hold_reply(count * model.recorded.embedding_size() * kBytesPerDimension);
  const auto done = std::make_shared<Channel<Embeddings>>();
  engine->embed({std::move(texts), context.cancel,
                 [done](Embeddings result) { done->send_or_break(std::move(result)); },
                 request.adapter_scales.empty() ? model.adapter_scales->get(model.recorded.plan)
                                                : request.adapter_scales});
  Embeddings result = done->receive();
  if (result.finish == Finish::cancelled) throw cancelled();
  if (result.finish == Finish::failed) throw RequestError(RequestError::failed, result.detail);
  for (const std::vector<float>& row : result.rows) {
    if (std::ranges::all_of(row, [](float value) { return std::isfinite(value); })) continue;
    throw RequestError(RequestError::failed,
                       "the result is not finite, so the model's file may be damaged");
  }
  return {std::move(result.rows), load_seconds};
}

// The sigmoid of a reranker's one logit, or the softmax of Qwen3's two for "yes" and "no".
double relevance(const ServedModel& model, std::span<const float> logits) {
  const bool has_yes_and_no =
      logits.size() == 2 && !model.recorded.plan.entries.at(Role::main).is_bidirectional;
  if (logits.size() != 1 && !has_yes_and_no) {
    fail("the model {} gives {} labels, not one score, so it cannot rank", quote(model.name),
         logits.size());
  }
  return 1 / (1 + portable::exp(double(has_yes_and_no ? logits[1] : 0) - logits[0]));
}

}  // namespace

EmbedReply embed(RequestContext& context, const EmbedRequest& request) {
  const auto encode = [&](const Embedder& embedder, size_t index) {
    const auto* text = std::get_if<std::string>(&request.inputs[index]);
    const auto* ids = std::get_if<std::vector<Token>>(&request.inputs[index]);
    if (const std::optional<Truncation>& truncation = request.truncation) {
      return text ? embedder.cut(*text, *truncation) : embedder.cut(*ids, *truncation);
    }
    return CutText{text ? embedder.encode(*text) : embedder.checked({*ids, {}})};
  };
  EmbedReply reply = pool_inputs(context, request, request.inputs.size(), encode);
  for (std::vector<float>& row : reply.rows) {
    if (request.dimensions) row.resize(*request.dimensions);
    if (request.normalises) scale_to_unit_length(row);
  }
  return reply;
}

std::vector<RankedDocument> rerank(RequestContext& context, const RerankRequest& request) {
  const auto encode = [&](const Embedder& embedder, size_t index) {
    const std::string& document = request.documents[index];
    return request.truncation ? embedder.cut(request.query, document, *request.truncation)
                              : CutText{embedder.encode(request.query, document)};
  };
  std::vector<RankedDocument> ranking;
  for (const auto& logits : pool_inputs(context, request, request.documents.size(), encode).rows) {
    ranking.push_back({ranking.size(), relevance(request.model, logits)});
  }
  std::ranges::stable_sort(ranking, std::greater(), &RankedDocument::relevance);
  ranking.resize(std::min(request.top_n, ranking.size()));
  return ranking;
}

}  // namespace puna::serving
