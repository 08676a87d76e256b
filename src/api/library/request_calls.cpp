// Each request runs one of the server's routes on a thread of its own, with no socket.
#include <cmath>

#include "api/library/engine.h"
#include "api/library/log.h"
#include "serving/apis/apis.h"
#include "serving/apis/call.h"

using namespace puna;

namespace {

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

class Request final : public abi::Exclusive, serving::Responder {
 public:
  Request(std::shared_ptr<serving::Catalog> engine, int kind, const OrderedJson& body)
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
  void send(serving::HttpResponse response) override { write(std::move(response.body)); }
  void begin(serving::HttpResponse /*head*/) override {}
  void write(std::string line) override { lines_.send(std::move(line)); }

  void run(int kind) noexcept {
    constexpr std::array kRoutes = {serving::openai::completions, serving::openai::chat,
                                    serving::openai::embeddings, serving::llama::rerank};
    try {
      try {
        // In this dialect, a stream is plain lines of JSON.
        serving::Call call(*engine_, http_, *this, serving::Dialect::ollama, "");
        kRoutes[kind](call);
      } catch (const serving::ApiError& error) {
        throw abi::Failure(api::status_of(error), error.what());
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

  std::shared_ptr<serving::Catalog> engine_;
  serving::HttpRequest http_;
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

struct puna_request {
  std::shared_ptr<Request> state;
};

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
