// Requests are read and answered by the same code as the server's OpenAI routes.
#include <cmath>
#include <future>

#include "api/library/engine.h"
#include "api/library/log.h"
#include "serving/apis/openai.h"
#include "serving/apis/writing.h"

using namespace puna;

namespace {

namespace openai = serving::openai;

void put(OrderedJson& body, const char* key, OrderedJson value) {
  if (body.contains(key)) fail("{} is given twice: in json, and as text or texts", key);
  body[key] = std::move(value);
}

// `json`, with `text` and `texts` put in as the fields that they stand for.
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
  if (!serving::is_utf8(abi::text_or_empty(options.text)) ||
      !std::ranges::all_of(texts, serving::is_utf8)) {
    fail("a text is not valid UTF-8");
  }
  return body;
}

// What a puna_event points to.
struct EventData {
  std::string json;
  std::string text = {};
  std::vector<float> values = {};
  size_t rows = 0;
};

// A thread reads and tokenizes the request, so that starting it does not block. The thread ends
// once the engine has a completion, whose events `next` then writes on the caller's thread.
class Request final : public abi::Exclusive {
 public:
  Request(std::shared_ptr<serving::Catalog> engine, int kind, OrderedJson body)
      : engine_(std::move(engine)), api_({*engine_}) {
    api_.set_body(std::move(body));
    started_ = std::async(std::launch::async, &Request::start, this, kind);
  }
  ~Request() {
    cancel();
    while (!has_ended_) advance(kForEver);
  }

  void cancel() noexcept {
    was_cancelled_ = true;
    *api_.cancel = true;
  }

  puna_status next(int milliseconds, puna_event& event) {
    const auto deadline =
        Clock::now() + (milliseconds < 0 ? kForEver : std::chrono::milliseconds(milliseconds));
    while (!was_cancelled_ && !has_ended_ && (started_.valid() || ready_.empty())) {
      if (!advance(std::max(deadline - Clock::now(), Clock::duration::zero()))) return PUNA_WAITING;
    }
    if (has_ended_ && !failure_) return PUNA_END;
    if (was_cancelled_) throw abi::Failure(PUNA_CANCELLED, "the request was cancelled");
    if (has_ended_) throw_failure();
    for (const std::string& warning : std::exchange(warnings_, {})) api::warn(warning);
    current_ = std::move(ready_.front());
    ready_.pop_front();
    event.json = current_.json.c_str();
    event.text = current_.text.c_str();
    event.text_size = current_.text.size();
    event.values = current_.values.data();
    event.rows = current_.rows;
    event.width = current_.rows == 0 ? 0 : current_.values.size() / current_.rows;
    return PUNA_OK;
  }

 private:
  static constexpr Clock::duration kForEver = std::chrono::years(100);

  // Runs on the thread. An embedding or a ranking has one event, which is ready when it returns.
  void start(int kind) {
    if (kind == PUNA_EMBED) {
      const serving::EmbedRequest request = openai::read_embeddings(api_);
      const serving::EmbedReply reply = embed(api_, request);
      EventData& data = add_event(openai::embeddings_json(api_, request, reply));
      for (const auto& row : reply.rows)
        data.values.insert(data.values.end(), row.begin(), row.end());
      data.rows = reply.rows.size();
    } else if (kind == PUNA_RERANK) {
      const serving::RerankRequest request = openai::read_rerank(api_);
      const std::vector<serving::RankedDocument> ranking = rerank(api_, request);
      EventData& data = add_event(openai::rerank_json(api_, request, ranking));
      data.values.assign(data.rows = request.documents.size(), NAN);
      for (const auto& [index, relevance] : ranking) data.values[index] = float(relevance);
    } else {
      translator_ = kind == PUNA_CHAT ? openai::read_chat_completion(api_)
                                      : openai::read_text_completion(api_);
      completion_ = api_.start(translator_->request);
    }
  }

  // Waits for the thread, or else for one event of the engine. Returns false on a timeout.
  bool advance(Clock::duration timeout) noexcept {
    try {
      if (started_.valid()) {
        if (started_.wait_for(timeout) == std::future_status::timeout) return false;
        started_.get();
      } else if (!completion_ || completion_->is_finished()) {
        has_ended_ = true;
      } else {
        const std::optional<Event> event = completion_->next(timeout);
        if (!event || was_cancelled_) return event.has_value();
        for (openai::Chunk& chunk : translator_->write(*completion_, *event)) {
          // An echoed prompt of token ids may end inside a character, which JSON has as U+FFFD.
          if (!serving::is_utf8(chunk.text)) chunk.text = Json::parse(to_text(chunk.text));
          add_event(std::move(chunk.json)).text = std::move(chunk.text);
        }
      }
    } catch (...) {
      failure_ = std::current_exception();
      has_ended_ = true;
      completion_.reset();
    }
    return true;
  }

  EventData& add_event(OrderedJson json) {
    std::ranges::copy(api_.warnings.list(), std::back_inserter(warnings_));
    const char* end = api_.streams ? "\n" : "";  // a stream's chunks are lines
    return ready_.emplace_back(EventData{to_text(api_.with_warnings(std::move(json))) + end});
  }

  [[noreturn]] void throw_failure() const {
    try {
      std::rethrow_exception(failure_);
    } catch (const serving::RequestError& error) {
      throw abi::Failure(api::status_of(error), error.what());
    }
  }

  std::shared_ptr<serving::Catalog> engine_;
  serving::ApiRequest api_;
  std::atomic<bool> was_cancelled_ = false;  // unlike api_.cancel, a failure does not set it
  // While `started_` is valid, the next four members are the thread's.
  std::future<void> started_;
  std::unique_ptr<openai::CompletionTranslator> translator_;
  std::unique_ptr<serving::Completion> completion_;
  std::vector<std::string> warnings_;  // for the log, whose callback runs only during a call
  std::deque<EventData> ready_;
  EventData current_;
  bool has_ended_ = false;
  std::exception_ptr failure_;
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
