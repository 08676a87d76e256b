// Embedding and ranking, in every API that has them.
#include <cmath>
#include <numeric>

#include "base/portable_math.h"
#include "serving/apis/apis.h"
#include "serving/apis/encoding.h"
#include "serving/apis/ollama.h"
#include "serving/apis/reading.h"

namespace puna::serving {
namespace {

using Rows = std::vector<std::vector<float>>;

// Texts on their way through a model, which stays loaded meanwhile.
class Texts {
 public:
  Texts(Call& call, Ability ability)
      : model(call.model(ability)),
        adapter_scales(read_adapter_scales(call.fields(), model.recorded.plan)),
        call_(call),
        engine_(call.catalog.lease(model, *call.request.cancel)) {
    if (adapter_scales.empty()) adapter_scales = model.adapter_scales->get(model.recorded.plan);
  }

  // `encode` gets the embedder. Its errors name the item.
  template <class Encode>
  void add(std::string_view key, Encode encode) {
    const std::string name = fmt::format("{}[{}]", key, texts_.size());
    try {
      texts_.push_back(encode(engine_->embedder()));
    } catch (const ApiError&) {
      throw;
    } catch (const Error& error) {
      throw ApiError(400, fmt::format("{}: {}", name, error.what()), std::string(key));
    }
    if (const auto size = std::ssize(texts_.back().ids); limit > 0 && size > limit) {
      fail("{}: {} tokens are over the limit of {}; split the text, or raise num_ctx", name, size,
           limit);
    }
    if (texts_.back().ids.empty()) throw ApiError(400, name + " has no tokens", std::string(key));
    call_.usage.prompt_tokens += int(texts_.back().ids.size());
  }

  void add_inputs(std::string_view key, bool truncates = false) {
    Fields& fields = call_.fields();
    for (const OrderedJson* input : list_prompts(fields, key)) {
      add(key, [&](const Embedder& embedder) {
        if (!input->is_string())
          return embedder.checked({encode_prompt(*input, model, fields, key), {}});
        const auto& text = input->get_ref<const std::string&>();
        return truncates ? embedder.encode_start(text, limit) : embedder.encode(text);
      });
    }
  }

  Rows compute() {
    call_.fields().end();
    const auto done = std::make_shared<Channel<Embeddings>>();
    engine_->embed({std::move(texts_), call_.request.cancel,
                    [done](Embeddings result) { done->send_or_break(std::move(result)); },
                    adapter_scales});
    Embeddings result = done->receive();
    engine_.reset();
    if (result.finish == Finish::cancelled) throw cancelled();
    if (result.finish == Finish::failed) throw ApiError(500, result.detail);
    for (const std::vector<float>& row : result.rows) {
      if (std::ranges::all_of(row, [](float value) { return std::isfinite(value); })) continue;
      throw ApiError(500, "the result is not finite, so the model's file may be damaged");
    }
    return std::move(result.rows);
  }

  // Cut to `dimensions`, and then of length 1 unless llama-server's embd_normalize says not.
  Rows embed() {
    Fields& fields = call_.fields();
    const int width = model.recorded.embedding_size();
    const int dimensions = fields.integer("dimensions", 1, width).value_or(width);
    const bool normalises = fields.integer("embd_normalize", -1) != -1;
    if (normalises) fields.only("embd_normalize", 2);
    Rows rows = compute();
    for (std::vector<float>& row : rows) {
      row.resize(dimensions);
      if (normalises) scale_to_unit_length(row);
    }
    return rows;
  }

  OrderedJson usage() const {
    return {{"prompt_tokens", call_.usage.prompt_tokens},
            {"total_tokens", call_.usage.prompt_tokens}};
  }

  const ServedModel& model;
  std::vector<float> adapter_scales;
  int limit = 0;  // of a text, if it is to be less than the model's

 private:
  Call& call_;
  std::shared_ptr<Engine> engine_;
  std::vector<TokenPair> texts_;
};

bool read_ollama_options(Call& call, Texts& texts) {
  if (std::optional<Fields> options = call.fields().object("options")) {
    texts.limit = options->integer("num_ctx", 0).value_or(0);
    Task task(call, texts.model);
    task.read_sampling(*options);  // clients send samplers, to no effect
    if (options->find("lora") != nullptr) texts.adapter_scales = task.options.adapter_scales;
    options->accept({"num_predict"});
    ollama::accept_loading_options(*options);
    options->end();
  }
  return ollama::read_unload(call.fields());
}

// From one logit, or from Qwen3's two for "yes" and "no".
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

void openai::embeddings(Call& call) {
  Texts texts(call, Ability::embedding);
  const bool as_base64 = call.fields().one_of("encoding_format", {"float", "base64"}) == "base64";
  call.fields().accept({"user"});
  texts.add_inputs("input");
  OrderedJson data;
  for (const std::vector<float>& row : texts.embed()) {
    const std::string_view bytes(reinterpret_cast<const char*>(row.data()),
                                 row.size() * sizeof(float));
    data.push_back({{"object", "embedding"},
                    {"index", data.size()},
                    {"embedding", as_base64 ? OrderedJson(base64(bytes)) : OrderedJson(row)}});
  }
  call.reply({{"object", "list"},
              {"data", std::move(data)},
              {"model", texts.model.name},
              {"usage", texts.usage()}});
}

void llama::embeddings(Call& call) {
  // Only OpenAI's clients ask for this, when their base URL lacks /v1.
  if (call.fields().text("encoding_format") == "base64") return openai::embeddings(call);
  Texts texts(call, Ability::embedding);
  call.fields().one_of("encoding_format", {"float"});
  call.fields().accept({"user"});
  texts.add_inputs(call.fields().find("content") ? "content" : "input");
  OrderedJson list;
  for (const std::vector<float>& row : texts.embed()) {
    list.push_back({{"index", list.size()}, {"embedding", OrderedJson::array({row})}});
  }
  call.reply(list);
}

void ollama::embed(Call& call) {
  const Clock::time_point start = Clock::now();
  Fields& fields = call.fields();
  Texts texts(call, Ability::embedding);
  const double load_seconds = seconds_since(start);
  const bool unloads = read_ollama_options(call, texts);
  const bool truncates = fields.flag("truncate").value_or(false);
  if (const OrderedJson* input = fields.find("input"); input && *input != "" && !input->empty()) {
    texts.add_inputs("input", truncates);
  }
  const Rows rows = texts.embed();
  if (unloads) call.catalog.unload(texts.model);
  call.reply({{"model", texts.model.name},
              {"embeddings", rows},
              {"total_duration", nanoseconds(seconds_since(start))},
              {"load_duration", nanoseconds(load_seconds)},
              {"prompt_eval_count", call.usage.prompt_tokens}});
}

void ollama::embed_one(Call& call) {
  Texts texts(call, Ability::embedding);
  const bool unloads = read_ollama_options(call, texts);
  call.fields().required_text("prompt");
  texts.add_inputs("prompt");
  std::vector<float> row = std::move(texts.compute()[0]);
  if (texts.model.recorded.recipe.normalises) scale_to_unit_length(row);
  if (unloads) call.catalog.unload(texts.model);
  call.reply({{"embedding", row}});
}

// With `documents` it has the shape of Jina's API, and with `texts` that of Hugging Face's TEI.
void llama::rerank(Call& call) {
  Texts texts(call, Ability::rerank);
  Fields& fields = call.fields();
  const bool is_tei = fields.find("texts") != nullptr;
  const char* key = is_tei ? "texts" : "documents";
  const std::string query = fields.required_text("query");
  std::vector<std::string> documents;
  for (const OrderedJson* given : list_prompts(fields, key)) {
    const std::string name = fmt::format("{}[{}]", key, documents.size());
    if (!given->is_string()) Fields(*given, name).only("image", nullptr);
    documents.push_back(given->is_string() ? given->get<std::string>()
                                           : Fields(*given, name).required_text("text"));
    texts.add(key,
              [&](const Embedder& embedder) { return embedder.encode(query, documents.back()); });
  }
  const size_t most = fields.integer("top_n", 1).value_or(INT32_MAX);
  const bool returns_text =
      fields.flag(is_tei ? "return_text" : "return_documents").value_or(false);
  fields.only("truncate", false);
  fields.only("raw_scores", false);

  std::vector<std::pair<double, size_t>> ranked;
  for (const std::vector<float>& row : texts.compute()) {
    ranked.emplace_back(relevance(texts.model, row), ranked.size());
  }
  std::ranges::stable_sort(ranked, std::greater(), &std::pair<double, size_t>::first);
  ranked.resize(std::min(most, ranked.size()));
  OrderedJson results;
  for (const auto& [score, index] : ranked) {
    OrderedJson& result = results.emplace_back(
        OrderedJson{{"index", index}, {is_tei ? "score" : "relevance_score", score}});
    if (returns_text) (is_tei ? result : result["document"])["text"] = documents[index];
  }
  if (is_tei) return call.reply(results);
  call.reply({{"object", "list"},
              {"model", texts.model.name},
              {"results", results},
              {"usage", texts.usage()}});
}

}  // namespace puna::serving
