#include "base/error.h"
#include "base/numbers.h"
#include "cli/commands/commands.h"
#include "cli/loading.h"
#include "cli/terminal/terminal.h"
#include "text/sampling/logprobs.h"

namespace puna::cli {
namespace {

// Version 1.0 of the format that numpy.lib.format specifies.
std::string npy_header(int rows, int columns) {
  constexpr size_t kPrefixBytes = 10;
  std::string text =
      fmt::format("{{'descr': '<f4', 'fortran_order': False, 'shape': ({}, {}), }}", rows, columns);
  text.resize(round_up<size_t>(kPrefixBytes + text.size() + 1, 64) - kPrefixBytes - 1, ' ');
  text += '\n';
  return std::string("\x93NUMPY\x01\x00", 8) + char(text.size()) + '\0' + text;
}

}  // namespace

void logits(const Arguments& args) {
  if (args.output == "-") throw UsageError("-o takes a file; for a pipe, give /dev/stdout");
  const OpenModel model = open_model(args);
  if (model.checkpoint.owns(args.output)) throw UsageError("-o names a file of the model itself");
  const bool has_encoder = model.recorded.has_encoder();
  if (!has_encoder && !args.decoder_ids.empty()) {
    fail("--decoder-ids needs a model with both an encoder and a decoder; use --ids alone");
  }
  std::vector<Token> ids = has_encoder ? args.decoder_ids : args.ids;
  if (ids.empty()) ids = {model.recorded.decoder_start};
  const std::unique_ptr<Context> context =
      load_context(model, context_options(args, args.ids.size() + args.decoder_ids.size()));
  const std::atomic<bool>& interrupted =
      catch_interrupts(true);  // to take the unfinished file away
  const auto is_interrupted = [&] { return interrupted.load(); };
  AtomicFile file(args.output);
  const int rows = std::min(int(ids.size()), args.rows.value_or(INT32_MAX));
  file.write(npy_header(rows, context->plan().result_width()));

  Sequence sequence = context->new_sequence();
  if (has_encoder) {
    const Feed source{&sequence, args.ids, 0};
    context->decode({&source, 1}, {}, {Role::encoder, is_interrupted});
  }
  const Feed feed{&sequence, ids, rows};
  const ResultSink write_row = [&](size_t /*feed*/, std::span<const float> row) {
    check_logits(row);
    file.write({reinterpret_cast<const char*>(row.data()), row.size_bytes()});
  };
  if (interrupted || !context->decode({&feed, 1}, write_row, {.cancel = is_interrupted})) {
    fail("interrupted, so {} was not written", args.output);
  }
  file.commit();
}

}  // namespace puna::cli
