#include "serving/http/http.h"

#include <boost/asio/ip/host_name.hpp>
#include <sstream>

#include "base/os/program/process.h"
#include "serving/http/connection.h"

namespace puna::serving {
namespace {

constexpr size_t kMaxConnections = 8192;
constexpr uint64_t kSpareFiles = 64;  // for the models and the disk cache

size_t allow_connections() {
  const uint64_t files = raise_open_file_limit(kMaxConnections + kSpareFiles);
  return std::min<size_t>(kMaxConnections, files - std::min(kSpareFiles, files / 2));
}

}  // namespace

void HttpServer::State::accept() {
  if (connections.size() >= max_connections) return accept_later();
  acceptor.async_accept([this](error_code error, tcp::socket socket) {
    if (is_stopping) return;
    if (error) return accept_later();
    serve_connection(*this, std::move(socket));
    accept();
  });
}

// New clients wait in the listen backlog meanwhile.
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
  for (Connection* connection : connections) close_if_idle(*connection);
  timer.expires_after(std::chrono::seconds(options.drain_seconds));
  timer.async_wait([this](error_code /*error*/) { cancel_all(); });
  end_if_drained();
}

void HttpServer::State::cancel_all() {
  for (Connection* connection : connections) cancel_request(*connection);
}

void HttpServer::State::end_if_drained() {
  if (is_stopping && connections.empty()) io.stop();
}

bool is_ip_address(const std::string& host) {
  error_code error;
  asio::ip::make_address(host, error);
  return !error;
}

std::string machine_name() { return asio::ip::host_name(); }

bool is_loopback(const std::string& host) {
  return host == "localhost" || (is_ip_address(host) && asio::ip::make_address(host).is_loopback());
}

HttpServer::HttpServer(const HttpOptions& options, const Router& router, Log log)
    : state_(new State{options, router, std::move(log), allow_connections()}) {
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
