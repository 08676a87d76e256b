#pragma once

#include <list>
#include <set>
#include <thread>
#include <utility>

// After <utility>, which some versions of these use and do not include.
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>

#include "serving/http/http.h"
#include "serving/http/router.h"

namespace puna::serving {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;

class Connection;

// What the listener and its connections share. Only the thread that runs `io` changes it.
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
  size_t max_connections;
  RequestBudgets budgets{options.request_memory};
  int waiting_bodies = 0;  // that are not being read, for want of memory
  std::string url = {};
  std::set<Connection*> connections = {};
  std::list<std::thread> threads = {};
  int posts = 0;  // POST requests that are being handled
  bool is_stopping = false;
  asio::io_context io{1};
  tcp::acceptor acceptor{io};
  asio::signal_set signals{io, SIGTERM, SIGINT};
  asio::steady_timer timer{io};
};

// Answers the socket's requests until either side closes it.
void serve_connection(HttpServer::State& server, tcp::socket socket);
void close_if_idle(Connection& connection);
void cancel_request(Connection& connection);

}  // namespace puna::serving
