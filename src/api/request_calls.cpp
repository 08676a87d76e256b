// Each request runs one of the server's routes on a thread of its own, with no socket.
#include <cmath>

#include "api/log.h"
#include "api/model.h"
#include "routes/apis/apis.h"
#include "routes/call.h"

using namespace puna;

namespace {

constexpr int kMostParallel = 1024;

puna_status status_of(const routes::ApiError& error) {
  if (error.code == "context_length_exceeded") return PUNA_NO_ROOM;
  if (error.code == "out_of_memory") return PUNA_NO_MEMORY;
  return error.status >= 500 ? PUNA_INTERNAL : PUNA_ERROR;
}

struct LoadedEngine {
  LoadedEngine(std::shared_ptr<const api::Model> own,
               std::vector<std::unique_ptr<routes::ServedModel>> served,
               const routes::PoolOptions& options)
      : model(std::move(own)), catalog(std::move(served), options, api::inform) {}

  std::shared_ptr<const api::Model> model;
  routes::Catalog catalog;
};

DraftOptions draft_options(const api::Model& model, const RecordedModel& recorded,
                           const puna_engine_options& options, const routes::PoolOptions& pool) {
  const std::string kind = options.draft == nullptr ? "ngram" : options.draft;
  if (kind != "ngram" && kind != "mtp" && kind != "none")
    fail("draft is {}, not ngram, mtp or none", quote(kind));
  if (kind == "mtp" && !recorded.plan.entries.contains(Role::draft))
    fail("draft is mtp, but the model has no head for further tokens that Puna can run");
  DraftOptions drafts;
  if (kind == "none") drafts.most = 0;
  if (options.draft_model == nullptr) return drafts;
  if (kind == "none") fail("draft is none, but there is a draft_model");
  const std::shared_ptr<const api::Model>& draft = options.draft_model->state;
  check_draft_vocabulary(model.tokenizer(), draft->tokenizer());
  if (draft->recorded().purpose != Purpose::generation) fail("the draft model gives no logits");
  drafts.set_model({draft, &draft->recorded()}, recorded, pool.context, pool.parallel);
  drafts.context.weights = &draft->weights();
  return drafts;
}

GenerateOptions default_options(const Checkpoint& checkpoint) {
  GenerationDefaults defaults = load_generation_defaults(checkpoint);
  for (const std::string& key : defaults.unsupported) {
    api::warn(
        fmt::format("The model suggests a value for {}, which Puna does not support yet.", key));
  }
  defaults.sampler.seed = routes::kRandomSeed;
  return {.sampler = defaults.sampler, .stops = defaults.stops, .max_tokens = defaults.max_tokens};
}

std::shared_ptr<LoadedEngine> load_engine(const std::shared_ptr<const api::Model>& model,
                                          const puna_context_options& context,
                                          const puna_engine_options& options) {
  model->weights();
  if (context.keeps_windows != 0) fail("keeps_windows is for a context, not for an engine");
  routes::PoolOptions pool{
      .context = model->sizes(context),
      .kv_tokens = abi::in_range(options.kv_tokens, 0, INT32_MAX, "kv_tokens")};
  if (options.parallel != 0)
    pool.parallel = abi::in_range(options.parallel, 1, kMostParallel, "parallel");
  RecordedModel recorded = model->record(context, abi::text_or_empty(options.draft) == "mtp");
  api::attach(
      api::read_adapters(*model, context.adapters, context.adapter_scales, context.adapter_count),
      recorded);
  if (!recorded.recipe.refusal.empty()) fail("{}", recorded.recipe.refusal);
  if (recorded.recipe.pooling_is_assumed)
    api::warn(fmt::format("The model names no pooling, so this is {}.",
                          pooling_name(recorded.recipe.poolings[0])));
  const bool generates = recorded.purpose == Purpose::generation;
  if (!generates && (options.kv_tokens != 0 || options.draft_model != nullptr))
    fail("kv_tokens and draft_model are for an engine that generates");
  const DraftOptions drafts = draft_options(*model, recorded, options, pool);
  const Checkpoint& checkpoint = model->checkpoint();
  std::vector<std::unique_ptr<routes::ServedModel>> served(1);
  served[0].reset(
      new routes::ServedModel{checkpoint.path.filename(),
                              checkpoint.path,
                              {model, &checkpoint},
                              std::move(recorded),
                              model->tokenizer(),
                              model->prompter(),
                              generates ? default_options(checkpoint) : GenerateOptions()});
  served[0]->batching.drafts = drafts;
  auto engine = std::make_shared<LoadedEngine>(model, std::move(served), pool);
  const routes::ServedModel& own = *engine->catalog.models()[0];
  if (own.context_size < context.context_size && options.kv_tokens == 0) {
    const bool has_gpu = model->weights().placement != nullptr;
    fail<NoRoom>(
        "the memory limit leaves room for a context_size of {}, not {}; load the model with {}",
        own.context_size, context.context_size,
        has_gpu ? "fewer gpu_layers, or more memory" : "more memory, or with its weights mapped");
  }
  try {
    engine->catalog.lease(own, false);
  } catch (const routes::ApiError& error) {
    throw abi::Failure(status_of(error), error.what());
  }
  return engine;
}

void put(OrderedJson& body, const char* key, OrderedJson value) {
  if (body.contains(key)) fail("{} is given twice: in json, and as text or texts", key);
  body[key] = std::move(value);
}

OrderedJson body_of(int kind, const puna_request_options& options) {
  OrderedJson body =
      options.json == nullptr ? OrderedJson::object() : parse_ordered_json(options.json, "json");
  if (!body.is_object()) fail("json must be an object");
  std::vector<std::string> texts;
  for (const char* text : abi::array(options.texts, options.text_count, "texts"))
    texts.push_back(abi::required_text(text, "one of texts"));
  const char* key = kind == PUNA_GENERATE ? "prompt" : "input";
  if (options.text != nullptr && kind == PUNA_CHAT) {
    if (!body["messages"].is_null() && !body["messages"].is_array())
      fail("messages must be a list");
    body["messages"].push_back({{"role", "user"}, {"content", options.text}});
  } else if (options.text != nullptr) {
    put(body, kind == PUNA_RERANK ? "query" : key, options.text);
  }
  if (!texts.empty() && kind == PUNA_CHAT) fail("a chat takes text and messages, not texts");
  if (!texts.empty()) put(body, kind == PUNA_RERANK ? "documents" : key, texts);
  return body;
}

size_t document_count(const OrderedJson& body) {
  const auto found = body.find(body.contains("texts") ? "texts" : "documents");
  return found == body.end() ? 0 : found->size();
}

std::string exact_text(const OrderedJson& body) {
  try {
    return body.dump();
  } catch (const OrderedJson::type_error&) {
    fail("a text is not valid UTF-8");
  }
}

class Request final : public abi::Exclusive, routes::Responder {
 public:
  Request(std::shared_ptr<LoadedEngine> engine, int kind, const OrderedJson& body)
      : engine_(std::move(engine)),
        http_{.method = "POST", .body = exact_text(body)},
        documents_(kind == PUNA_RERANK ? document_count(body) : 0),
        thread_(&Request::run, this, kind) {}
  ~Request() override {
    cancel();
    thread_.join();
  }

  void cancel() noexcept {
    was_cancelled_ = true;
    *http_.cancel = true;
  }

  puna_status next(int milliseconds, puna_event& event) {
    if (!has_ended_ && !pending_ && !was_cancelled_) {
      pending_ = milliseconds < 0 ? lines_.receive()
                                  : lines_.receive(std::chrono::milliseconds(milliseconds));
      if (!pending_) return PUNA_WAITING;
      has_ended_ = pending_->empty();
    }
    if (has_ended_ && !failure_) return PUNA_END;
    if (was_cancelled_) throw abi::Failure(PUNA_CANCELLED, "the request was cancelled");
    if (has_ended_) std::rethrow_exception(failure_);
    describe(*pending_, event);
    json_ = *std::exchange(pending_, {});
    event.json = json_.c_str();
    return PUNA_OK;
  }

 private:
  void send(routes::HttpResponse response) override { write(std::move(response.body)); }
  void begin(routes::HttpResponse /*head*/) override {}
  void write(std::string line) override { lines_.send(std::move(line)); }

  void run(int kind) noexcept {
    constexpr std::array kRoutes = {routes::openai::completions, routes::openai::chat,
                                    routes::openai::embeddings, routes::llama::rerank};
    try {
      try {
        // In this dialect, a stream is plain lines of JSON.
        routes::Call call(engine_->catalog, http_, *this, routes::Dialect::ollama, "");
        kRoutes[kind](call);
      } catch (const routes::ApiError& error) {
        throw abi::Failure(status_of(error), error.what());
      }
    } catch (...) {
      failure_ = std::current_exception();
    }
    lines_.send_or_break({});
  }

  void describe(const std::string& line, puna_event& event) {
    Json json = Json::parse(line);
    if (json.is_array()) json = {{"results", json}};  // as TEI ranks
    text_.clear();
    values_.assign(event.rows = documents_, NAN);
    for (const Json& choice : json.value("choices", Json::array())) {
      const Json text = choice.value(
          "text",
          choice.value("delta", choice.value("message", Json::object())).value("content", Json()));
      if (choice["index"] == 0 && text.is_string()) text_ = text;
    }
    for (const Json& item : json.value("data", Json::array())) {
      if (!item["embedding"].is_array()) continue;
      for (const float value : item["embedding"]) values_.push_back(value);
      ++event.rows;
    }
    for (const Json& result : json.value("results", Json::array())) {
      values_.at(result["index"]) = result[result.contains("score") ? "score" : "relevance_score"];
    }
    for (const Json& warning : json.value("warnings", Json::array()))
      api::warn(warning.get<std::string>());
    event.text = text_.c_str();
    event.text_size = text_.size();
    event.values = values_.data();
    event.width = event.rows == 0 ? 0 : values_.size() / event.rows;
  }

  std::shared_ptr<LoadedEngine> engine_;
  routes::HttpRequest http_;
  size_t documents_;
  std::atomic<bool> was_cancelled_ = false;  // a route that fails sets the flag in `http_` too
  Channel<std::string> lines_;               // an empty one is the last
  std::exception_ptr failure_;
  bool has_ended_ = false;
  std::optional<std::string> pending_;
  std::string json_;
  std::string text_;
  std::vector<float> values_;
  std::thread thread_;
};

}  // namespace

struct puna_engine {
  std::shared_ptr<LoadedEngine> state;
};

struct puna_request {
  std::shared_ptr<Request> state;
};

puna_status puna_engine_create(const puna_model* model, const puna_context_options* context,
                               const puna_engine_options* options, puna_engine** engine) {
  return abi::guarded([&] {
    puna_engine*& out = abi::emptied(engine, "engine");
    const auto own = abi::required(model, "model").state;
    out = new puna_engine{load_engine(own, abi::read_struct(context, "context"),
                                      abi::read_struct(options, "options"))};
  });
}

void puna_engine_free(puna_engine* engine) { delete engine; }

puna_status puna_request_start(puna_engine* engine, int32_t kind,
                               const puna_request_options* options, puna_request** request) {
  return abi::guarded([&] {
    puna_request*& out = abi::emptied(request, "request");
    abi::in_range(kind, PUNA_GENERATE, PUNA_RERANK, "kind");
    out = new puna_request{
        std::make_shared<Request>(abi::required(engine, "engine").state, kind,
                                  body_of(kind, abi::read_struct(options, "options")))};
  });
}

puna_status puna_request_next(puna_request* request, int32_t milliseconds, puna_event* event) {
  return abi::guarded([&] {
    return abi::Use(request, "request")->next(milliseconds, abi::cleared(event, "event"));
  });
}

void puna_request_cancel(puna_request* request) {
  if (request != nullptr) request->state->cancel();
}

void puna_request_free(puna_request* request) { delete request; }
