#include "base/error.h"
#include "base/numbers.h"
#include "cli/commands.h"
#include "cli/loading.h"
#include "sampling/sampler.h"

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
  const OpenModel model(args.model);
  std::error_code absent;
  if (equivalent(model.checkpoint.path, args.output, absent))
    throw UsageError("-o names the model itself");
  const bool has_encoder = model.recorded.has_encoder();
  if (!has_encoder && !args.decoder_ids.empty())
    fail("--decoder-ids needs a model with both an encoder and a decoder; use --ids alone");
  std::vector<Token> ids = has_encoder ? args.decoder_ids : args.ids;
  if (ids.empty()) ids = {model.recorded.decoder_start};
  AtomicFile file(args.output);
  const std::unique_ptr<Context> context = load_context(model, context_options(args));
  const int rows = std::min(int(ids.size()), args.rows.value_or(INT32_MAX));
  file.write(npy_header(rows, context->plan().result_width()));

  Sequence sequence = context->new_sequence();
  if (has_encoder) {
    const Feed source{&sequence, args.ids, 0};
    context->decode({&source, 1}, {}, {Role::encoder});
  }
  const Feed feed{&sequence, ids, rows};
  context->decode({&feed, 1}, [&](size_t /*feed*/, std::span<const float> row) {
    check_logits(row);
    file.write({reinterpret_cast<const char*>(row.data()), row.size_bytes()});
  });
  file.commit();
}

}  // namespace puna::cli
