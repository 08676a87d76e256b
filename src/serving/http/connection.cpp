#include "serving/http/connection.h"

#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http.hpp>
#include <sstream>

#include "base/text.h"
#include "serving/catalog/request_error.h"

namespace puna::serving {

namespace http = boost::beast::http;

constexpr uint32_t kMaxHeaderBytes = 32 << 10;
// After a refusal, the rest of the request is read for this long, or the client may never see why.
constexpr int kLingerSeconds = 5;
// A body that finds no memory looks again this often, and is refused in the end.
constexpr auto kBodyRetry = std::chrono::milliseconds(20);
constexpr int kMostBodyWaitSeconds = 30;
// While other bodies wait, one that holds memory must grow by this much in each period.
constexpr size_t kLeastBodyProgress = 256 << 10;
constexpr auto kBodyPeriod = std::chrono::seconds(5);

// One client's socket. It always reads ahead, up to the next header, so that it sees at once when
// the client has gone.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(HttpServer::State& server, tcp::socket socket)
      : server_(server), socket_(std::move(socket)), timer_(server.io), body_timer_(server.io) {
    error_code ignored;
    socket_.set_option(tcp::no_delay(true), ignored);
    socket_.set_option(tcp::socket::keep_alive(true), ignored);
    buffer_.reserve(8192);
    server_.connections.insert(this);
  }
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection() {
    server_.connections.erase(this);
    server_.end_if_drained();
  }

  void read_header() {
    parser_.emplace();
    parser_->header_limit(kMaxHeaderBytes);
    parser_->body_limit(server_.options.max_body_bytes);
    if (phase_ == Phase::waiting) close_after(server_.options.idle_seconds);
    http::async_read_header(socket_, buffer_, *parser_, then(&Connection::on_header));
  }

  void close_if_waiting() {
    if (phase_ == Phase::waiting) close();
  }

  // A request that is being handled is cancelled, and its client still gets the error.
  void cancel() {
    if (phase_ != Phase::handling) return close();
    *cancel_ = true;
    timeout_seconds_ = kLingerSeconds;
    if (!sending_.empty()) close_after(timeout_seconds_);
  }

 private:
  // `lingering` is after the last response, until the client closes its side.
  enum class Phase { waiting, reading, handling, sending, lingering };

  // Passes the router's output from the request's thread to the connection's.
  Responder responder() {
    return {[this](HttpResponse response) {
              const size_t held = response.status == 200 ? response.body.size() : 0;
              if (!unsent_.try_add(held)) throw out_of_request_memory();
              asio::post(server_.io, [this, held, own = std::move(response)]() mutable {
                queued_held_ += held;
                add_response(std::move(own));
              });
            },
            [this](std::string bytes) {
              const bool fits = unsent_.try_add(bytes.size());
              if (!fits) return asio::post(server_.io, [this] { close(); });
              asio::post(server_.io, [this, own = std::move(bytes)] {
                queued_held_ += own.size();
                add_chunk(own);
              });
            }};
  }

  // A completion handler that keeps the connection alive until it has run.
  std::function<void(error_code, size_t)> then(void (Connection::*next)(error_code, size_t)) {
    return [self = shared_from_this(), next](error_code error, size_t bytes) {
      ((*self).*next)(error, bytes);
    };
  }

  void close() {
    error_code ignored;
    if (cancel_) *cancel_ = true;
    socket_.close(ignored);
    timer_.cancel();
    body_timer_.cancel();
  }

  void close_after(int seconds) {
    timer_.expires_after(std::chrono::seconds(seconds));
    timer_.async_wait([weak = weak_from_this()](error_code error) {
      const auto self = weak.lock();
      if (!error && self && self->timer_.expiry() <= std::chrono::steady_clock::now())
        self->close();
    });
  }

  void disable_timeout() { timer_.expires_at(std::chrono::steady_clock::time_point::max()); }

  static bool is_hang_up(error_code error) {
    return error && (error.category() != make_error_code(http::error::bad_method).category() ||
                     error == http::error::end_of_stream || error == http::error::partial_message);
  }

  void on_header(error_code error, size_t /*bytes*/) {
    if (is_hang_up(error)) return close();
    next_header_ = error;
    if (phase_ == Phase::waiting) return begin_request();
    // The next header has come early. Until its turn, only watch for the client to hang up.
    socket_.async_wait(tcp::socket::wait_read,
                       [self = shared_from_this(), current = cancel_](error_code failure) {
                         if (self->cancel_ == current && self->socket_.available(failure) == 0)
                           self->close();
                       });
  }

  void begin_request() {
    const error_code error = *std::exchange(next_header_, std::nullopt);
    const auto& head = parser_->get();
    phase_ = Phase::reading;
    request_ = {std::string(head.method_string()), std::string(head.target())};
    for (const auto& field : head) {
      const auto [entry, is_new] =
          request_.headers.try_emplace(lower_case(std::string(field.name_string())));
      entry->second += (is_new ? "" : ", ") + std::string(field.value());
    }
    request_.memory = std::make_shared<RequestMemory>(server_.budgets);
    cancel_ = request_.cancel;
    version_ = head.version() == 10 ? 10 : 11;
    wants_body_ = head.method() != http::verb::head;
    keeps_alive_ = !error && parser_->keep_alive();
    if (error) return refuse(error);
    if (const std::optional<HttpResponse> answer = server_.router.screen(request_)) {
      return answer_at_once(*answer);
    }
    if (!parser_->is_done() && boost::beast::iequals(head[http::field::expect], "100-continue")) {
      add_bytes("HTTP/1.1 100 Continue\r\n\r\n");
    }
    on_body({}, 0);
  }

  void on_body(error_code error, size_t /*bytes*/) {
    if (is_too_slow_ && error == asio::error::operation_aborted && socket_.is_open()) {
      return refuse(408, "the body is arriving too slowly, while others wait for its memory");
    }
    if (is_hang_up(error)) return close();
    if (error) return refuse(error);
    if (parser_->is_done()) return dispatch();
    if (!hold_body()) return wait_for_body_memory(Clock::now());
    close_after(timeout_seconds_);
    http::async_read_some(socket_, buffer_, *parser_, then(&Connection::on_body));
  }

  // Holds memory for the whole body at once, so that a body that has begun can always end. A
  // chunked one has no length, so once it is past a small size it holds the most that is allowed.
  bool hold_body() {
    MemoryLease& lease = request_.memory->body;
    const size_t received = parser_->get().body().size();
    const uint64_t bytes = parser_->content_length().value_or(
        received > MemoryBudget::kFreeBytes ? server_.options.max_body_bytes : 0);
    if (bytes <= MemoryBudget::kFreeBytes || lease.size() > 0) return true;
    if (!lease.try_add(bytes)) return false;
    watch_body_progress(received);
    return true;
  }

  // Nothing is read meanwhile, so TCP holds the sender back.
  void wait_for_body_memory(Clock::time_point since) {
    disable_timeout();
    ++server_.waiting_bodies;
    body_timer_.expires_after(kBodyRetry);
    body_timer_.async_wait([this, self = shared_from_this(), since](error_code /*error*/) {
      --server_.waiting_bodies;
      if (!socket_.is_open()) return;
      if (hold_body()) return on_body({}, 0);
      if (seconds_since(since) < kMostBodyWaitSeconds && !server_.is_stopping) {
        return wait_for_body_memory(since);
      }
      refuse(429, out_of_request_memory().what());
    });
  }

  void watch_body_progress(size_t before) {
    body_timer_.expires_after(kBodyPeriod);
    body_timer_.async_wait(
        [this, weak = weak_from_this(), current = cancel_, before](error_code error) {
          if (error || weak.expired() || cancel_ != current || phase_ != Phase::reading) return;
          const size_t received = parser_->get().body().size();
          is_too_slow_ = server_.waiting_bodies > 0 && received < before + kLeastBodyProgress;
          if (is_too_slow_) socket_.cancel(error);
          watch_body_progress(received);
        });
  }

  void refuse(error_code error) {
    keeps_alive_ = false;
    if (error == http::error::body_limit) {
      refuse(413, fmt::format("the body is over the limit of {} bytes, which --max-body raises",
                              server_.options.max_body_bytes));
    } else if (error == http::error::header_limit) {
      refuse(431, fmt::format("the header is over the limit of {} bytes", kMaxHeaderBytes));
    } else {
      refuse(400, "the request is not valid HTTP: " + error.message());
    }
  }

  void refuse(int status, const std::string& why) {
    answer_at_once(server_.router.refuse(request_, {status, why}));
  }

  void answer_at_once(const HttpResponse& response) {
    keeps_alive_ = keeps_alive_ && parser_->is_done();
    phase_ = Phase::sending;
    std::string().swap(parser_->get().body());
    request_.memory->body.release();
    add_response(response);
    read_ahead();
  }

  void read_ahead() { keeps_alive_ ? read_header() : discard({}, 0); }

  // Reads and drops whatever follows the last request of a connection.
  void discard(error_code error, size_t /*bytes*/) {
    // A client may end its half of the connection and still wait for the refusal.
    if (error) return phase_ == Phase::sending ? void() : close();
    buffer_.clear();
    socket_.async_read_some(buffer_.prepare(buffer_.capacity()), then(&Connection::discard));
  }

  // Hands the whole request to the router, on a new thread.
  void dispatch() {
    const int is_post = request_.method == "POST" ? 1 : 0;
    if (server_.posts + is_post > server_.options.max_requests) {
      return refuse(429, "the queue is full; try again soon, or raise --max-queue");
    }
    request_.body = std::move(parser_->get().body());
    MemoryLease& lease = request_.memory->body;
    if (lease.size() > request_.body.size()) lease.release(lease.size() - request_.body.size());
    const auto thread = server_.threads.emplace(server_.threads.end());
    try {
      *thread = std::thread([self = shared_from_this(), thread, is_post]() mutable {
        HttpServer::State& server = self->server_;
        server.router.handle(self->request_, self->responder());
        asio::post(server.io, [own = std::move(self), thread, is_post] {
          thread->join();
          own->server_.threads.erase(thread);
          own->server_.posts -= is_post;
          own->end_response();
        });
      });
    } catch (const std::system_error&) {
      server_.threads.erase(thread);
      return refuse(503, "the system has no thread to spare; try again soon");
    }
    server_.posts += is_post;
    phase_ = Phase::handling;
    disable_timeout();
    read_ahead();
  }

  void add_response(HttpResponse response) {
    const bool streams = response.streams;
    is_chunked_ = streams && version_ == 11;
    http::response<http::empty_body> head(http::status(response.status), version_);
    if (!response.type.empty()) head.set(http::field::content_type, response.type);
    for (const auto& [name, value] : response.headers) head.set(name, value);
    if (is_chunked_) head.chunked(true);
    if (!streams && response.status != 204) head.content_length(response.body.size());
    closes_ = !keeps_alive_ || server_.is_stopping || (streams && !is_chunked_);
    head.keep_alive(!closes_);
    std::ostringstream text;
    text << head.base();
    add_bytes(wants_body_ ? text.str() + std::move(response.body) : text.str());
  }

  void add_chunk(const std::string& bytes) {
    add_bytes(is_chunked_ ? fmt::format("{:x}\r\n{}\r\n", bytes.size(), bytes) : bytes);
  }

  void end_response() {
    std::exchange(request_, {});  // an assignment would keep the body's capacity
    phase_ = Phase::sending;
    add_bytes(is_chunked_ ? "0\r\n\r\n" : "");
  }

  void add_bytes(std::string bytes) {
    if (!socket_.is_open()) return;
    queued_.empty() ? queued_ = std::move(bytes) : queued_ += bytes;
    if (sending_.empty()) on_sent({}, 0);
  }

  void on_sent(error_code error, size_t bytes) {
    if (error) return close();
    if ((sent_ += bytes) == sending_.size()) {
      sending_ = std::exchange(queued_, {});
      unsent_.release(std::exchange(sending_held_, std::exchange(queued_held_, 0)));
      sent_ = 0;
    }
    if (!sending_.empty()) {
      close_after(timeout_seconds_);
      socket_.async_write_some(asio::buffer(sending_) + sent_, then(&Connection::on_sent));
    } else if (phase_ == Phase::handling) {
      disable_timeout();
    } else if (phase_ == Phase::sending) {
      on_response_sent();
    }
  }

  void on_response_sent() {
    sending_.shrink_to_fit();
    queued_.shrink_to_fit();
    if (server_.is_stopping) return close();
    if (closes_) {
      error_code ignored;
      phase_ = Phase::lingering;
      socket_.shutdown(tcp::socket::shutdown_send, ignored);
      return close_after(kLingerSeconds);
    }
    phase_ = Phase::waiting;
    close_after(timeout_seconds_);
    if (next_header_) begin_request();
  }

  HttpServer::State& server_;
  tcp::socket socket_;
  asio::steady_timer timer_;
  asio::steady_timer body_timer_;
  bool is_too_slow_ = false;  // its read was cancelled, to free its body's memory
  int timeout_seconds_ = server_.options.idle_seconds;
  Phase phase_ = Phase::waiting;

  boost::beast::flat_buffer buffer_{2 * size_t{kMaxHeaderBytes}};
  std::optional<http::request_parser<http::string_body>> parser_;
  std::optional<error_code> next_header_;  // the outcome of a pipelined header that waits
  HttpRequest request_;                    // the request's thread owns it while that runs
  std::shared_ptr<std::atomic<bool>> cancel_;
  unsigned version_ = 11;
  bool wants_body_ = true;
  bool keeps_alive_ = true;

  bool is_chunked_ = false;
  bool closes_ = false;
  std::string sending_;
  size_t sent_ = 0;
  std::string queued_;
  MemoryLease unsent_{server_.budgets.held, MemoryLease::Use::results};
  size_t sending_held_ = 0;  // the parts of `unsent_` that stand for `sending_` and `queued_`
  size_t queued_held_ = 0;
};

void serve_connection(HttpServer::State& server, tcp::socket socket) {
  std::make_shared<Connection>(server, std::move(socket))->read_header();
}

void close_if_idle(Connection& connection) { connection.close_if_waiting(); }
void cancel_request(Connection& connection) { connection.cancel(); }

}  // namespace puna::serving
