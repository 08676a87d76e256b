#include "cli/loading.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/numbers.h"
#include "cli/hub_quantizing.h"
#include "cli/ranks.h"
#include "cli/terminal/terminal.h"
#include "models/adapters/apply.h"
#include "runtime/placement/memory_notice.h"
#include "runtime/ranks/leader.h"
#include "weights/checkpoint/old_checkpoint.h"

namespace puna::cli {
namespace {

// A bar on a terminal; elsewhere, a line every few seconds.
class DownloadProgress {
 public:
  void operator()(const hub::Progress& progress) {
    const Clock::time_point now = Clock::now();
    if (progress.file != file_ || progress.done < first_byte_) {
      file_ = progress.file;
      first_byte_ = progress.done;
      started_ = last_shown_ = now;
    }
    if (progress.done >= progress.total) {
      note(fmt::format("Downloaded {} ({})", file_, format_bytes(progress.total)));
      return;
    }
    const bool on_terminal = is_terminal(stderr);
    if (now - last_shown_ < std::chrono::milliseconds(on_terminal ? 100 : 5000)) return;
    last_shown_ = now;

    const double rate =
        double(progress.done - first_byte_) / std::chrono::duration<double>(now - started_).count();
    const auto left = int64_t(double(progress.total - progress.done) / std::max(rate, 1.0));
    const std::string figures = fmt::format(
        "{} of {}, {}/s, {}:{:02} left", format_bytes(progress.done), format_bytes(progress.total),
        format_bytes(uint64_t(rate)), left / 60, left % 60);
    if (on_terminal) {
      const std::string filled(progress.done * 16 / progress.total, '=');
      show_status(fmt::format("{} [{:16}] {}", file_, filled, figures));
    } else {
      note(fmt::format("Downloading {}: {}", file_, figures));
    }
  }

 private:
  std::string file_;
  uint64_t first_byte_ = 0;
  Clock::time_point started_;
  Clock::time_point last_shown_;
};

Adapter open_adapter(const Arguments& args, const std::string& path, const Checkpoint& model) {
  Adapter adapter = read_adapter(path, model);
  for (const std::string& line : conversion_notes(*adapter.files)) note(line);
  if (adapter.files->owns(args.output)) throw UsageError("the output names a file of an adapter");
  return adapter;
}

}  // namespace

hub::Events download_events() { return {DownloadProgress(), note}; }

Path locate_model(const std::string& model, hub::Need need, int threads) {
  return hub::locate(model, need, hub_quantizing(threads), download_events());
}

std::optional<Pooling> chosen_pooling(const Arguments& args) {
  try {
    return args.pooling ? std::optional(pooling_named(*args.pooling)) : std::nullopt;
  } catch (const Error& error) {
    throw UsageError(error.what());
  }
}

OpenModel::OpenModel(const Arguments& args, std::optional<Purpose> purpose,
                     std::optional<Pooling> pooling)
    : checkpoint(open_checkpoint(locate_model(args.model, hub::Need::everything, args.threads))),
      recorded(record_model(checkpoint, purpose ? *purpose : usual_purpose(checkpoint), pooling,
                            {{args.key_format, args.value_format}, args.draft == "mtp"})) {
  for (const std::string& line : conversion_notes(checkpoint)) note(line);
  if (purpose && purpose != recorded.purpose) {
    fail("{} is an encoder, which predicts no tokens; use `puna embed`", args.model);
  }
  attach_adapters(args);
  if (args.ranks != nullptr) open_on_ranks(*this, args);
}

void OpenModel::attach_adapters(const Arguments& args) {
  for (const auto& [path, scale] : args.adapters) {
    attach_adapter(open_adapter(args, path, checkpoint), args.adapters_start_off ? 0 : scale,
                   checkpoint, recorded);
  }
}

void OpenModel::merge_adapters(const Arguments& args) {
  for (const auto& [path, scale] : args.merged_adapters) {
    merge_adapter(open_adapter(args, path, checkpoint), scale, checkpoint, recorded);
    recorded = record_model(checkpoint, recorded.purpose);
  }
}

ContextOptions context_options(const Arguments& args, size_t expected_tokens) {
  return {.threads = args.threads,
          .context_size = args.context_size,
          .batch_size = args.batch_size,
          .memory = args.memory,
          .expected_tokens = expected_tokens,
          .cluster = args.ranks,
          .devices = args.devices};
}

std::unique_ptr<Context> load_context(const OpenModel& model, const ContextOptions& options) {
  show_status("Loading...");
  auto context = std::make_unique<Context>(model.recorded, options);
  show_status("");
  std::ranges::for_each(memory_notices(context->budget()), note);
  return context;
}

}  // namespace puna::cli
