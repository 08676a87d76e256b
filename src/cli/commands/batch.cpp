#include <future>

#include "cli/commands/batch_results.h"
#include "cli/commands/batch_setup.h"
#include "cli/commands/commands.h"
#include "cli/generation_options.h"
#include "cli/served_models.h"
#include "cli/terminal/line_reader.h"
#include "cli/terminal/terminal.h"
#include "serving/apis/routes.h"
#include "serving/apis/surrogates.h"

namespace puna::cli {
namespace {

struct Line {
  size_t number;
  std::string text;
  OrderedJson custom_id = {};
  std::optional<size_t> same_id_as = {};
};

std::vector<Line> read_lines(const std::string& file) {
  LineReader reader(file);
  std::vector<Line> lines;
  std::map<std::string, size_t> first_uses;
  size_t number = 0;
  for (std::vector<std::string> some; !(some = reader.read_some()).empty();) {
    for (std::string& text : some) {
      ++number;
      if (text.find_first_not_of(" \t\r") == std::string::npos) continue;
      Line& line = lines.emplace_back(Line{number, std::move(text)});
      try {
        std::string mended = line.text;
        serving::replace_lone_surrogates(mended);
        const OrderedJson json = parse_ordered_json(mended, "");
        if (json.contains("custom_id")) line.custom_id = json["custom_id"];
      } catch (const Error&) {
        // `answer` parses the line again, and reports the error as its result.
      }
      if (line.custom_id.is_null()) continue;
      const auto [first, is_new] = first_uses.emplace(to_text(line.custom_id), number);
      if (!is_new) line.same_id_as = first->second;
    }
  }
  return lines;
}

// An id is a digest of the set-up and the request, so a line keeps it when it moves in the file.
std::vector<std::string> ids_of(const std::vector<Line>& lines, const Digest& setup) {
  std::map<Digest, int> copies;
  std::vector<std::string> ids;
  for (const Line& line : lines) {
    const Digest own = digest_of(line.text, setup);
    ids.push_back("batch_req_" + to_hex(digest_of(std::to_string(copies[own]++), own)));
  }
  return ids;
}

BatchKeys keys_of(const std::vector<Line>& lines, const BatchSetup& setup) {
  BatchKeys keys{.ids = ids_of(lines, setup.digest),
                 .early_ids = ids_of(lines, setup.early_digest),
                 .late_inputs = setup.late_inputs};
  for (const Line& line : lines) keys.custom_ids.push_back(line.custom_id);
  return keys;
}

// Gives `api` the line's URL and body. A line is in OpenAI's batch format, or is a body by itself.
void read_request(const Line& line, serving::ApiRequest& api) {
  std::string text = line.text;
  api.mend(text);
  OrderedJson json = parse_ordered_json(text, "it");
  serving::Fields fields(json, "", &api.warnings);
  if (line.same_id_as)
    fields.refuse("custom_id", fmt::format("is that of line {} too", *line.same_id_as));
  std::string url = json.contains("messages") ? "/v1/chat/completions"
                    : json.contains("input")  ? "/v1/embeddings"
                                              : "/v1/completions";
  if (json.contains("body")) {
    url = fields.required_text("url");
    fields.one_of("method", {"POST"});
    fields.accept({"custom_id"});
    OrderedJson body = fields.required_object("body").json();
    fields.end();
    json = std::move(body);
  } else {
    json.erase("custom_id");
  }
  if (url.starts_with("/lora-adapters")) {
    fail("lines run in any order, so none may set the adapters of others; give each its `lora`");
  }
  serving::Fields(json, "").only("stream", false);
  // These two stream unless they are told not to.
  const serving::Route* route = serving::find_route("POST", url);
  if (route && (route->path == "/api/chat" || route->path == "/api/generate"))
    json["stream"] = false;
  api.url = url;
  api.set_body(std::move(json));
}

OrderedJson answer(serving::Catalog& catalog, const serving::HintPolicy& hints, const Line& line,
                   const std::string& id, const std::shared_ptr<std::atomic<bool>>& cancel) {
  OrderedJson result = {
      {"id", id}, {"custom_id", line.custom_id}, {"response", nullptr}, {"error", nullptr}};
  const auto set_error = [&](const char* code, const std::string& message) {
    result["error"] = {{"code", code},
                       {"message", fmt::format("line {}: {}", line.number, message)},
                       {"line", line.number}};
  };
  const auto set_response = [&](int status, OrderedJson body) {
    result["response"] = {{"status_code", status}, {"request_id", id}, {"body", std::move(body)}};
  };
  serving::ApiRequest api({catalog, cancel}, &hints);
  try {
    read_request(line, api);
  } catch (const std::exception& error) {
    set_error("invalid_request", error.what());
    return result;
  }
  try {
    set_response(200, api.with_warnings(serving::require_route("POST", api.url).handler(api)));
  } catch (const std::exception& thrown) {
    const serving::ApiError error = serving::to_api_error(thrown);
    set_response(error.status, error_json(serving::dialect_of("POST", api.url), error));
    set_error(error.status < 500 ? "invalid_request" : "server_error", error.what());
  }
  return result;
}

// Answers lines on several threads, so that the scheduler always has requests for its slots.
class Workers {
 public:
  using Answer = std::function<OrderedJson(size_t, const std::shared_ptr<std::atomic<bool>>&)>;

  Workers(const std::vector<size_t>& todo, size_t count, const Answer& answer_line)
      : cancels_(std::make_shared<std::vector<std::atomic<bool>>>(todo.size())) {
    while (threads_.size() < std::min(count, todo.size())) {
      threads_.push_back(std::async(std::launch::async, [this, &todo, answer_line] {
        for (size_t i = 0; (i = next_++) < todo.size() && !(*cancels_)[i];) {
          results.send({todo[i], answer_line(todo[i], {cancels_, &(*cancels_)[i]})});
        }
      }));
    }
  }
  ~Workers() { std::fill(cancels_->rbegin(), cancels_->rend(), true); }

  Channel<std::pair<size_t, OrderedJson>> results;

 private:
  std::atomic<size_t> next_ = 0;
  // One for each line, since a request that fails sets its own.
  std::shared_ptr<std::vector<std::atomic<bool>>> cancels_;
  std::vector<std::future<void>> threads_;  // last, so that they are joined before the rest goes
};

void show_progress(size_t done, size_t total, double rate, double seconds_left, bool logs) {
  const auto left = int64_t(seconds_left);
  const std::string figures =
      fmt::format("{} of {}, {:.0f} tokens/s{}", done, total, rate,
                  left > 0 ? fmt::format(", {}:{:02} left", left / 60, left % 60) : "");
  if (is_terminal(stderr)) {
    show_status(fmt::format("[{:24}] {}", std::string(done * 24 / total, '='), figures));
  } else if (logs) {
    note(figures);
  }
}

}  // namespace

void batch(const Arguments& args) {
  const Path output = args.output == "-" ? descriptor_path(stdout) : Path(args.output);
  if (std::error_code absent;
      is_regular_file(output, absent) && is_same_file(input_path(args.file), output)) {
    throw UsageError("-o names the file of requests itself");
  }
  const std::vector<Line> lines = read_lines(args.file);
  ServedModels served(args, {args.model}, ServedModels::Use::batch);
  const serving::ServedModel& model = *served.catalog().models()[0];
  // A file that holds anything but results is refused anyway, but a stream is not read.
  if (is_stream(output) && model.checkpoint.owns(output))
    throw UsageError("-o names a file of the model itself");
  const BatchKeys keys = keys_of(lines, batch_setup(args, model));
  BatchResults results(output, keys);
  std::vector<size_t> todo;
  for (size_t i = 0; i < lines.size(); ++i) {
    if (!results.has(i)) todo.push_back(i);
  }
  if (results.size() > 0)
    note(fmt::format("{} already has {} of the results", args.output, results.size()));
  if (!todo.empty()) served.catalog().lease(model, false);

  const serving::HintPolicy hints(args.is_strict, note);
  Workers workers(todo, size_t{2} * args.slots, [&](size_t i, const auto& cancel) {
    return answer(served.catalog(), hints, lines[i], keys.ids[i], cancel);
  });
  const Clock::time_point start = Clock::now();
  const auto rate = [&] {
    return double(model.counters->prompt_tokens + model.counters->reply_tokens) /
           seconds_since(start);
  };
  size_t failed = 0;
  for (size_t done = 0, logged = 0; done < todo.size();) {
    if (const auto result = workers.results.receive(std::chrono::milliseconds(200))) {
      results.add(result->first, result->second);
      ++done;
      if (const OrderedJson& error = result->second["error"]; !error.is_null()) {
        model.watched_files().check();  // then all other lines would fail too
        report_error(error["message"].get<std::string>());
        ++failed;
      }
    }
    const double seconds = seconds_since(start);
    const auto period = size_t(seconds / 10);
    show_progress(results.size(), lines.size(), rate(),
                  done > 0 ? seconds * double(todo.size() - done) / double(done) : 0,
                  std::exchange(logged, period) != period);
  }
  results.sort();
  const std::string summary =
      fmt::format("{} answered and {} failed, in {:.1f} s at {:.0f} tokens/s",
                  lines.size() - failed, failed, seconds_since(start), rate());
  if (failed > 0) fail("{}", summary);
  note(summary);
}

}  // namespace puna::cli
