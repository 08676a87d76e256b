#include "cli/loading.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/numbers.h"
#include "cli/generation_options.h"
#include "cli/hub_quantizing.h"
#include "cli/ranks.h"
#include "cli/terminal/terminal.h"
#include "runtime/placement/placement.h"
#include "runtime/ranks/leader.h"
#include "serving/catalog/memory_plan.h"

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

std::optional<Pooling> chosen_pooling(const Arguments& args) {
  try {
    return args.pooling ? std::optional(pooling_named(*args.pooling)) : std::nullopt;
  } catch (const Error& error) {
    throw UsageError(error.what());
  }
}

Reporter reporter() { return {note, true}; }

OpenModel open_with(const Arguments& args, std::optional<Purpose> purpose, bool converts_to_gguf,
                    bool adds_cheap_mtp_head) {
  OpenOptions options{purpose,
                      chosen_pooling(args),
                      {{args.key_format, args.value_format}, args.draft == "mtp"},
                      {},
                      converts_to_gguf,
                      args.adapters,
                      args.merged_adapters};
  if (adds_cheap_mtp_head) {
    options.has_room_for_mtp_head = [&](const RecordedModel& with_head) {
      return serving::fits_whole(with_head, {context_options(args), args.slots, args.kv_tokens});
    };
  }
  if (args.embeds || options.pooling) options.purpose = Purpose::embedding;
  for (AdapterFile& adapter : options.adapters)
    adapter.scale = args.adapters_start_off ? 0 : adapter.scale;
  OpenModel model =
      puna::open_model(args.model, locate_model(args.model, hub::Need::everything, args.threads),
                       options, reporter());
  for (const auto& adapter : model.adapter_files) {
    if (adapter->owns(args.output)) throw UsageError("the output names a file of an adapter");
  }
  if (args.ranks != nullptr) open_on_ranks(model, args);
  return model;
}

}  // namespace

hub::Events download_events() { return {DownloadProgress(), note}; }

Path locate_model(const std::string& model, hub::Need need, int threads) {
  return hub::locate(model, need, hub_quantizing(threads), download_events());
}

OpenModel open_model(const Arguments& args, std::optional<Purpose> purpose, bool converts_to_gguf) {
  return open_with(args, purpose, converts_to_gguf, false);
}

// All ranks must record the same plan, so they use a head only if each is told to.
OpenModel open_to_generate(const Arguments& args, std::optional<Purpose> purpose) {
  return open_with(args, purpose, false, args.draft == "auto" && args.ranks == nullptr);
}

ReadyModel ready_model(const Arguments& args, OpenModel open, bool chats) {
  const Tokenizer tokenizer = load_tokenizer(open.checkpoint, args.tokenizer_family);
  Prompter prompter(tokenizer, !chats ? std::nullopt
                               : args.template_name
                                   ? built_in_chat_template(*args.template_name, tokenizer)
                                   : load_chat_template(open.checkpoint, args.template_file));
  ReadyModel model(std::move(open), tokenizer, std::move(prompter), reporter());
  if (!model.recorded.embeds()) override_defaults(args, model);
  return model;
}

void choose_drafters(const Arguments& args, ReadyModel& model, int parallel,
                     ContextOptions& sizes) {
  DraftOptions& drafts = model.drafts;
  if (args.draft == "none") {
    if (args.draft_least > 0)
      throw UsageError("--spec-draft-n-min needs a drafter, but --draft is none");
    drafts.most = 0;
    return;
  }
  sizes.drafts = true;
  drafts.least = args.draft_least.value_or(0);
  drafts.most = args.draft_most.value_or(std::max(drafts.most, drafts.least));
  if (drafts.least > drafts.most) throw UsageError("--spec-draft-n-min is over --spec-draft-n-max");
  if (args.draft == "mtp" && !model.recorded.plan.entries.contains(Role::draft)) {
    fail("--draft mtp: {} has no MTP head that Puna can run; only Qwen3-Next and Qwen3.5 files may",
         args.model);
  }
  if (args.draft == "auto" || args.draft == "mtp" || args.draft == "ngram") return;
  with_context("--draft " + args.draft, [&] {
    const auto draft = std::make_shared<const OpenModel>(
        puna::open_model(args.draft, locate_model(args.draft), {Purpose::generation}, reporter()));
    model.set_draft_model(
        {{draft, &draft->recorded}, load_tokenizer(draft->checkpoint, args.tokenizer_family)},
        parallel, sizes, reporter());
  });
}

std::unique_ptr<DiskCache> open_disk_cache(const Arguments& args, DiskCache::Warn warn) {
  if (args.cache_folder.empty()) return nullptr;
  return std::make_unique<DiskCache>(args.cache_folder, args.cache_size, std::move(warn));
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
