
#include <future>
#include <sstream>

#include "base/error.h"
#include "base/os/program/process.h"
#include "base/os/system.h"
#include "cli/commands/commands.h"
#include "cli/served_models.h"
#include "cli/terminal/terminal.h"
#include "serving/http/router.h"

namespace puna::cli {
namespace {

std::vector<std::string> words_of(const std::string& text) {
  std::istringstream stream(text);
  return {std::istream_iterator<std::string>(stream), {}};
}

serving::GateOptions gate_options(const Arguments& args) {
  serving::GateOptions gate = args.gate;
  if (!args.key_file.empty()) {
    std::string text = read_text(args.key_file);
    std::ranges::replace(text, '\r', '\n');
    std::istringstream lines(text);
    for (std::string line; std::getline(lines, line);) {
      const std::vector<std::string> words = words_of(line);
      if (words.empty() || words[0].starts_with('#')) continue;
      if (words.size() > 1 || line.find('\0') != std::string::npos) {
        fail("{} must be UTF-8 text, with one key on each line", args.key_file);
      }
      gate.keys.push_back(words[0]);
    }
    if (gate.keys.size() == args.gate.keys.size()) fail("{} holds no key", args.key_file);
  }
  // Whoever has moved over from llama-server may count on its variable.
  for (const char* name : {"PUNA_API_KEY", "LLAMA_API_KEY"}) {
    std::string keys = environment_value(name);
    std::ranges::replace(keys, ',', ' ');
    std::ranges::copy(words_of(keys), std::back_inserter(gate.keys));
  }
  if (gate.keys.empty() && !args.needs_no_key && !serving::is_loopback(args.http.host)) {
    throw UsageError(fmt::format(
        "--host {} lets other machines in; give --api-key, or --no-api-key to let anyone use it",
        quote(args.http.host)));
  }
  gate.hosts.push_back(args.http.host);
  gate.serves_other_machines = !serving::is_loopback(args.http.host);
  return gate;
}

}  // namespace

void serve(const Arguments& args) {
  const serving::GateOptions gate = gate_options(args);
  survive_broken_pipes();
  release_large_blocks_when_freed();
  std::optional<ServedModels> served(std::in_place, args, args.names, ServedModels::Use::server);
  serving::Catalog& catalog = served->catalog();
  serving::Router router(catalog, gate, args.is_strict, log_line);
  serving::HttpOptions options = args.http;
  options.max_requests = args.slots + args.max_queue;
  if (options.request_memory == 0) {
    options.request_memory = serving::RequestBudgets::default_bytes(catalog.memory());
  }
  serving::HttpServer http(options, router, log_line);

  // A lone model is loaded at once, and the health check answers meanwhile.
  router.is_loading = catalog.models().size() == 1;
  std::future<void> loading = std::async(std::launch::async, [&] {
    try {
      if (router.is_loading) catalog.lease(*catalog.models()[0], false);
    } catch (...) {
      http.stop();
      throw;
    }
    router.is_loading = false;
    log_line("Listening on " + http.url());
  });
  http.run();
  loading.get();
  // The cache is saved while signals are still caught, and a late one does not spoil the status.
  served.reset();
  block_signals();
}

}  // namespace puna::cli
