#include "serving/http/http.h"

#include <list>
#include <set>
#include <sstream>
#include <thread>
#include <utility>

// After <utility>, which some versions of these use and do not include.
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http.hpp>

#include "base/error.h"
#include "base/os/program/process.h"
#include "serving/apis/encoding.h"
#include "serving/http/router.h"

namespace puna::serving {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::ip::tcp;
using boost::system::error_code;

constexpr uint32_t kMaxHeaderBytes = 32 << 10;
constexpr size_t kMaxConnections = 8192;
constexpr uint64_t kSpareFiles = 64;  // for the models and the disk cache
// After a refusal, the rest of the request is read for this long, or the client may never see why.
constexpr int kLingerSeconds = 5;

class Connection;

size_t allow_connections() {
  const uint64_t files = raise_open_file_limit(kMaxConnections + kSpareFiles);
  return std::min<size_t>(kMaxConnections, files - std::min(kSpareFiles, files / 2));
}

}  // namespace

struct HttpServer::State {
  void accept();
  void accept_later();
  void await_signal();
  void stop();
  void cancel_all();
  void end_if_drained();

  HttpOptions options;
  const Router& router;
  Log log;
  std::string url = {};
  size_t max_connections = allow_connections();
  std::set<Connection*> connections = {};
  std::list<std::thread> threads = {};
  int posts = 0;
  bool is_stopping = false;
  asio::io_context io{1};
  tcp::acceptor acceptor{io};
  asio::signal_set signals{io, SIGTERM, SIGINT};
  asio::steady_timer timer{io};
};

namespace {

// It always reads ahead, up to the next header, and so it sees at once when the client has gone.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(HttpServer::State& server, tcp::socket socket)
      : server_(server), socket_(std::move(socket)), timer_(server.io) {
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
    if (state_ == Phase::waiting) close_after(server_.options.idle_seconds);
    http::async_read_header(socket_, buffer_, *parser_, then(&Connection::on_header));
  }

  void close_if_waiting() {
    if (state_ == Phase::waiting) close();
  }

  // A request that is being handled still gets its error.
  void cancel() {
    if (state_ != Phase::handling) return close();
    *cancel_ = true;
    patience_ = kLingerSeconds;
    if (!sending_.empty()) close_after(patience_);
  }

 private:
  enum class Phase { waiting, reading, handling, sending, lingering };

  // Passes a handler's output to the connection's thread.
  class Output final : public Responder {
   public:
    explicit Output(Connection& connection) : connection_(connection) {}

    void send(HttpResponse response) override { start(std::move(response), false); }
    void begin(HttpResponse head) override { start(std::move(head), true); }
    void write(std::string bytes) override {
      asio::post(connection_.server_.io,
                 [&to = connection_, text = std::move(bytes)] { to.add_chunk(text); });
    }

   private:
    void start(HttpResponse response, bool streams) {
      asio::post(connection_.server_.io, [&to = connection_, own = std::move(response), streams] {
        to.add_response(own, streams);
      });
    }

    Connection& connection_;
  };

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
  }

  void close_after(int seconds) {
    timer_.expires_after(std::chrono::seconds(seconds));
    timer_.async_wait([weak = weak_from_this()](error_code error) {
      const auto self = weak.lock();
      if (!error && self && self->timer_.expiry() <= std::chrono::steady_clock::now())
        self->close();
    });
  }

  void wait_without_limit() { timer_.expires_at(std::chrono::steady_clock::time_point::max()); }

  static bool is_hang_up(error_code error) {
    return error && (error.category() != make_error_code(http::error::bad_method).category() ||
                     error == http::error::end_of_stream || error == http::error::partial_message);
  }

  void on_header(error_code error, size_t /*bytes*/) {
    if (is_hang_up(error)) return close();
    next_header_ = error;
    if (state_ == Phase::waiting) return begin_request();
    socket_.async_wait(tcp::socket::wait_read,
                       [self = shared_from_this(), of = cancel_](error_code failure) {
                         if (self->cancel_ == of && self->socket_.available(failure) == 0)
                           self->close();
                       });
  }

  void begin_request() {
    const error_code error = *std::exchange(next_header_, std::nullopt);
    const auto& head = parser_->get();
    state_ = Phase::reading;
    request_ = {std::string(head.method_string()), std::string(head.target())};
    for (const auto& field : head) {
      const auto [entry, is_new] =
          request_.headers.try_emplace(lower_case(std::string(field.name_string())));
      entry->second += (is_new ? "" : ", ") + std::string(field.value());
    }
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
    if (is_hang_up(error)) return close();
    if (error) return refuse(error);
    if (parser_->is_done()) return dispatch();
    close_after(patience_);
    http::async_read_some(socket_, buffer_, *parser_, then(&Connection::on_body));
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
    state_ = Phase::sending;
    add_response(response, false);
    if (keeps_alive_) {
      read_header();
    } else {
      discard({}, 0);
    }
  }

  void discard(error_code error, size_t /*bytes*/) {
    // A client may end its half of the connection and still wait for the refusal.
    if (error) return state_ == Phase::sending ? void() : close();
    buffer_.clear();
    socket_.async_read_some(buffer_.prepare(buffer_.capacity()), then(&Connection::discard));
  }

  void dispatch() {
    const int is_post = request_.method == "POST" ? 1 : 0;
    if (server_.posts + is_post > server_.options.max_requests) {
      return refuse(429, "the queue is full; try again soon, or raise --max-queue");
    }
    request_.body = std::move(parser_->get().body());
    const auto thread = server_.threads.emplace(server_.threads.end());
    try {
      *thread = std::thread([self = shared_from_this(), thread, is_post]() mutable {
        Output output(*self);
        HttpServer::State& server = self->server_;
        server.router.handle(self->request_, output);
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
    state_ = Phase::handling;
    wait_without_limit();
    if (keeps_alive_) {
      read_header();
    } else {
      discard({}, 0);
    }
  }

  void add_response(const HttpResponse& response, bool streams) {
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
    add_bytes(wants_body_ ? text.str() + response.body : text.str());
  }

  void add_chunk(const std::string& bytes) {
    add_bytes(is_chunked_ ? fmt::format("{:x}\r\n{}\r\n", bytes.size(), bytes) : bytes);
  }

  void end_response() {
    request_ = {};
    state_ = Phase::sending;
    add_bytes(is_chunked_ ? "0\r\n\r\n" : "");
  }

  void add_bytes(const std::string& bytes) {
    if (!socket_.is_open()) return;
    queued_ += bytes;
    if (sending_.empty()) on_sent({}, 0);
  }

  void on_sent(error_code error, size_t bytes) {
    if (error) return close();
    if ((sent_ += bytes) == sending_.size()) {
      sending_ = std::exchange(queued_, {});
      sent_ = 0;
    }
    if (!sending_.empty()) {
      close_after(patience_);
      socket_.async_write_some(asio::buffer(sending_) + sent_, then(&Connection::on_sent));
    } else if (state_ == Phase::handling) {
      wait_without_limit();
    } else if (state_ == Phase::sending) {
      end_exchange();
    }
  }

  void end_exchange() {
    sending_.shrink_to_fit();
    queued_.shrink_to_fit();
    if (server_.is_stopping) return close();
    if (closes_) {
      error_code ignored;
      state_ = Phase::lingering;
      socket_.shutdown(tcp::socket::shutdown_send, ignored);
      return close_after(kLingerSeconds);
    }
    state_ = Phase::waiting;
    close_after(patience_);
    if (next_header_) begin_request();
  }

  HttpServer::State& server_;
  tcp::socket socket_;
  asio::steady_timer timer_;
  int patience_ = server_.options.idle_seconds;
  Phase state_ = Phase::waiting;

  boost::beast::flat_buffer buffer_{2 * size_t{kMaxHeaderBytes}};
  std::optional<http::request_parser<http::string_body>> parser_;
  std::optional<error_code> next_header_;  // which has come, and waits for its turn
  HttpRequest request_;                    // the handler's thread has it while there is one
  std::shared_ptr<std::atomic<bool>> cancel_;
  unsigned version_ = 11;
  bool wants_body_ = true;
  bool keeps_alive_ = true;

  bool is_chunked_ = false;
  bool closes_ = false;
  std::string sending_;
  size_t sent_ = 0;
  std::string queued_;
};

}  // namespace

void HttpServer::State::accept() {
  if (connections.size() >= max_connections) return accept_later();
  acceptor.async_accept([this](error_code error, tcp::socket socket) {
    if (is_stopping) return;
    if (error) return accept_later();
    std::make_shared<Connection>(*this, std::move(socket))->read_header();
    accept();
  });
}

// New clients wait in the system's queue meanwhile.
void HttpServer::State::accept_later() {
  timer.expires_after(std::chrono::milliseconds(50));
  timer.async_wait([this](error_code /*error*/) {
    if (!is_stopping) accept();
  });
}

void HttpServer::State::await_signal() {
  signals.async_wait([this](error_code error, int /*signal*/) {
    if (error) return;
    await_signal();
    stop();
  });
}

void HttpServer::State::stop() {
  if (std::exchange(is_stopping, true)) return cancel_all();
  if (posts > 0) {
    log(fmt::format("Stopping after {} requests, or {} s; a second signal cancels them", posts,
                    options.drain_seconds));
  }
  acceptor.close();
  for (Connection* connection : connections) connection->close_if_waiting();
  timer.expires_after(std::chrono::seconds(options.drain_seconds));
  timer.async_wait([this](error_code /*error*/) { cancel_all(); });
  end_if_drained();
}

void HttpServer::State::cancel_all() {
  for (Connection* connection : connections) connection->cancel();
}

void HttpServer::State::end_if_drained() {
  if (is_stopping && connections.empty()) io.stop();
}

bool is_ip_address(const std::string& host) {
  error_code error;
  asio::ip::make_address(host, error);
  return !error;
}

bool is_loopback(const std::string& host) {
  return host == "localhost" || (is_ip_address(host) && asio::ip::make_address(host).is_loopback());
}

HttpServer::HttpServer(const HttpOptions& options, const Router& router, Log log)
    : state_(new State{options, router, std::move(log)}) {
  try {
    const std::string host = options.host == "localhost" ? "127.0.0.1" : options.host;
    const tcp::endpoint place =
        *tcp::resolver(state_->io)
             .resolve(host, std::to_string(options.port), tcp::resolver::numeric_service)
             .begin();
    state_->acceptor = tcp::acceptor(state_->io, place);
  } catch (const boost::system::system_error& error) {
    fail("cannot listen on {} port {}: {}; give another --host or --port", quote(options.host),
         options.port, error.code().message());
  }
  state_->url = "http://" + (std::ostringstream() << state_->acceptor.local_endpoint()).str();
}

HttpServer::~HttpServer() = default;

const std::string& HttpServer::url() const { return state_->url; }

void HttpServer::run() {
  state_->await_signal();
  state_->accept();
  state_->io.run();
}

void HttpServer::stop() {
  asio::post(state_->io, [this] { state_->stop(); });
}

}  // namespace puna::serving
