// Embedding and reranking, in every API that has them.
#include "base/text.h"
#include "serving/apis/openai.h"
#include "serving/apis/reading.h"
#include "serving/apis/routes.h"
#include "serving/apis/writing.h"

namespace puna::serving {
namespace {

// By RFC 4648. The core library links no package that has it.
std::string base64(std::string_view bytes) {
  constexpr std::string_view kDigits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string text;
  for (size_t at = 0; at < bytes.size(); at += 3) {
    const size_t count = std::min<size_t>(3, bytes.size() - at);
    uint32_t bits = 0;
    for (size_t i = 0; i < count; ++i) bits |= uint32_t(uint8_t(bytes[at + i])) << (16 - 8 * i);
    for (size_t i = 0; i < 4; ++i) text += i <= count ? kDigits[bits >> (18 - 6 * i) & 63] : '=';
  }
  return text;
}

// `truncate` is a flag for Ollama, TEI and Jina, and END, START or NONE for Cohere and NVIDIA.
// Voyage has `truncation`, vLLM `truncate_prompt_tokens`, and Cohere's reranker
// `max_tokens_per_doc`.
std::optional<Truncation> read_truncation(Fields& fields, bool by_default) {
  Truncation truncation;
  std::optional<bool> truncates = fields.flag("truncation");
  if (const OrderedJson* given = fields.find("truncate"); given && given->is_string()) {
    const auto side = fields.one_of("truncate", {"END", "START", "NONE"});
    truncates = side != "NONE";
    truncation.keeps_end = side == "START";
  } else if (given != nullptr) {
    truncates = fields.flag("truncate");
  }
  for (const char* key : {"truncation_direction", "truncation_side"}) {
    const auto side = fields.one_of(key, {"left", "right", "Left", "Right"});
    if (side) truncation.keeps_end = lower_case(*side) == "left";
  }
  const std::optional<int> limit = fields.integer("truncate_prompt_tokens", -1);
  truncation.limit = std::max(0, limit.value_or(0));
  truncation.document_limit = fields.integer("max_tokens_per_doc", 0).value_or(0);
  const bool has_limit = limit || truncation.document_limit > 0;
  return has_limit || truncates.value_or(by_default) ? std::optional(truncation) : std::nullopt;
}

PoolingRequest read_pooling(ApiRequest& api, Ability ability, bool truncates_by_default = false) {
  const ServedModel& model = api.model(ability);
  return {.model = model,
          .adapter_scales = read_adapter_scales(api.fields(), model.recorded.plan),
          .truncation = read_truncation(api.fields(), truncates_by_default),
          .warn = [&api](std::string_view warning) { api.warnings.add(warning); }};
}

// In OpenAI's API, token ids are those of OpenAI's tokenizer, and LangChain sends them by default.
// Nothing tells them from the model's own, and embedding them as those gives a meaningless vector.
void refuse_foreign_ids(Fields& fields) {
  if (fields.flag("own_token_ids").value_or(false)) return;
  for (const OrderedJson* input : list_prompts(fields, "input")) {
    if (!input->is_array() || input->empty()) continue;
    fields.refuse(
        "input",
        "has token ids, which may be OpenAI's and not this model's; send text (in LangChain, "
        "give OpenAIEmbeddings check_embedding_ctx_length=False), or add "
        "\"own_token_ids\": true if they are this model's");
  }
}

void read_inputs(Fields& fields, const char* key, EmbedRequest& request) {
  request.inputs_name = key;
  for (const OrderedJson* input : list_prompts(fields, key)) {
    if (input->is_string()) {
      request.inputs.emplace_back(input->get<std::string>());
    } else {
      request.inputs.emplace_back(encode_prompt(*input, request.model, fields, key));
    }
  }
}

// OpenAI's `dimensions` and llama-server's `embd_normalize`. They are the last fields to be read.
void read_vector_options(Fields& fields, EmbedRequest& request) {
  request.dimensions = fields.integer("dimensions", 1, request.model.recorded.embedding_size());
  request.normalises = fields.integer("embd_normalize", -1) != -1;
  if (request.normalises) fields.only("embd_normalize", 2);
  // Other services' ways to ask for another form of vector.
  fields.only("output_dimension",
              request.dimensions.value_or(request.model.recorded.embedding_size()));
  for (const char* key : {"output_dtype", "embedding_type"}) fields.only(key, "float");
  fields.only("embedding_types", OrderedJson::array({"float"}));
  for (const char* key : {"normalize", "normalized"}) fields.only(key, request.normalises);
  fields.end_without_reply();
}

// Returns whether to unload the model afterwards.
bool read_ollama_options(ApiRequest& api, EmbedRequest& request) {
  if (std::optional<Fields> options = api.fields().object("options")) {
    request.max_tokens = std::max(0, options->integer("num_ctx", -1).value_or(0));
    if (request.truncation && request.truncation->limit == 0)
      request.truncation->limit = request.max_tokens;
    CompletionRequest unused(api, request.model);
    read_sampling(*options, unused);  // clients send samplers, to no effect
    if (options->find("lora") != nullptr) request.adapter_scales = unused.options.adapter_scales;
    options->accept({"num_predict"});
    ollama::accept_loading_options(*options);
    options->end_without_reply();
  }
  return ollama::read_unload(api.fields());
}

OrderedJson pooling_usage_json(const Usage& usage) {
  return {{"prompt_tokens", usage.prompt_tokens}, {"total_tokens", usage.prompt_tokens}};
}

bool is_tei(Fields& fields) { return fields.find("texts") != nullptr; }

bool returns_documents(Fields& fields) {
  return fields.flag(is_tei(fields) ? "return_text" : "return_documents").value_or(false);
}

}  // namespace

bool openai::wants_base64(Fields& fields) {
  return fields.one_of("encoding_format", {"float", "base64"}) == "base64";
}

EmbedRequest openai::read_embeddings(ApiRequest& api) {
  EmbedRequest request{read_pooling(api, Ability::embedding)};
  wants_base64(api.fields());
  api.fields().accept({"user", "own_token_ids"});
  read_inputs(api.fields(), "input", request);
  read_vector_options(api.fields(), request);
  return request;
}

OrderedJson openai::embeddings_json(ApiRequest& api, const EmbedRequest& request,
                                    const EmbedReply& reply) {
  const bool as_base64 = wants_base64(api.fields());
  OrderedJson data;
  for (const std::vector<float>& row : reply.rows) {
    const std::string_view bytes(reinterpret_cast<const char*>(row.data()),
                                 row.size() * sizeof(float));
    data.push_back({{"object", "embedding"},
                    {"index", data.size()},
                    {"embedding", as_base64 ? OrderedJson(base64(bytes)) : OrderedJson(row)}});
  }
  return {{"object", "list"},
          {"data", std::move(data)},
          {"model", request.model.name},
          {"usage", pooling_usage_json(api.usage)}};
}

OrderedJson openai::embeddings(ApiRequest& api) {
  refuse_foreign_ids(api.fields());
  const EmbedRequest request = read_embeddings(api);
  return embeddings_json(api, request, embed(api, request));
}

OrderedJson llama::embeddings(ApiRequest& api) {
  Fields& fields = api.fields();
  // Only OpenAI's clients ask for base64, when their base URL lacks /v1.
  if (fields.text("encoding_format") == "base64") return openai::embeddings(api);
  EmbedRequest request{read_pooling(api, Ability::embedding)};
  fields.one_of("encoding_format", {"float"});
  fields.accept({"user", "own_token_ids"});
  read_inputs(fields, fields.find("content") ? "content" : "input", request);
  read_vector_options(fields, request);
  OrderedJson list;
  for (const std::vector<float>& row : embed(api, request).rows) {
    list.push_back({{"index", list.size()}, {"embedding", OrderedJson::array({row})}});
  }
  return list;
}

OrderedJson ollama::embed(ApiRequest& api) {
  const Clock::time_point start = Clock::now();
  Fields& fields = api.fields();
  EmbedRequest request{read_pooling(api, Ability::embedding, !api.is_strict)};
  const bool unloads = read_ollama_options(api, request);
  if (const OrderedJson* input = fields.find("input"); input && *input != "" && !input->empty()) {
    read_inputs(fields, "input", request);
  }
  read_vector_options(fields, request);
  const EmbedReply reply = serving::embed(api, request);
  if (unloads) api.catalog.unload(request.model);
  return {{"model", request.model.name},
          {"embeddings", reply.rows},
          {"total_duration", nanoseconds(seconds_since(start))},
          {"load_duration", nanoseconds(reply.load_seconds)},
          {"prompt_eval_count", api.usage.prompt_tokens}};
}

OrderedJson ollama::embed_one(ApiRequest& api) {
  EmbedRequest request{read_pooling(api, Ability::embedding)};
  const bool unloads = read_ollama_options(api, request);
  api.fields().required_text("prompt");
  read_inputs(api.fields(), "prompt", request);
  api.fields().end_without_reply();
  request.normalises = request.model.recorded.recipe.normalises;
  const EmbedReply reply = serving::embed(api, request);
  if (unloads) api.catalog.unload(request.model);
  return {{"embedding", reply.rows[0]}};
}

RerankRequest openai::read_rerank(ApiRequest& api) {
  RerankRequest request{read_pooling(api, Ability::rerank)};
  Fields& fields = api.fields();
  request.inputs_name = is_tei(fields) ? "texts" : "documents";
  request.query = fields.required_text("query");
  for (const OrderedJson* given : list_prompts(fields, request.inputs_name)) {
    const std::string name = fmt::format("{}[{}]", request.inputs_name, request.documents.size());
    if (!given->is_string()) Fields(*given, name).only("image", nullptr);
    request.documents.push_back(given->is_string() ? given->get<std::string>()
                                                   : Fields(*given, name).required_text("text"));
  }
  request.top_n = fields.integer("top_n", 1).value_or(INT32_MAX);
  for (const std::string& key : fields.spellings({"top_n", "top_k"})) {
    request.top_n = std::min<size_t>(request.top_n, *fields.integer(key, 1));
  }
  returns_documents(fields);
  fields.only("raw_scores", false);
  fields.end_without_reply();
  return request;
}

OrderedJson openai::rerank_json(ApiRequest& api, const RerankRequest& request,
                                std::span<const RankedDocument> ranking) {
  const bool as_tei = is_tei(api.fields());
  const bool with_text = returns_documents(api.fields());
  OrderedJson results;
  for (const auto& [index, relevance] : ranking) {
    OrderedJson& result = results.emplace_back(
        OrderedJson{{"index", index}, {as_tei ? "score" : "relevance_score", relevance}});
    if (with_text) (as_tei ? result : result["document"])["text"] = request.documents[index];
  }
  if (as_tei) return results;
  return {{"object", "list"},
          {"model", request.model.name},
          {"results", results},
          {"usage", pooling_usage_json(api.usage)}};
}

OrderedJson llama::rerank(ApiRequest& api) {
  const RerankRequest request = openai::read_rerank(api);
  return openai::rerank_json(api, request, serving::rerank(api, request));
}

}  // namespace puna::serving
