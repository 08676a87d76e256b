#include "api/library/log.h"
#include "api/library/model.h"
#include "base/json.h"
#include "quantize/quantize.h"

using namespace puna;

namespace {

QuantizeOptions read_options(const puna_quantize_options& given) {
  if ((given.type == nullptr) == (given.target_bytes == 0))
    fail("give either type, such as Q4_K_M, or target_bytes");
  QuantizeOptions options{
      .mix = given.type != nullptr ? &mix_named(given.type) : nullptr,
      .size = given.target_bytes,
      .shard_bytes = given.shard_bytes,
      .imatrix = abi::text_or_empty(given.imatrix),
      .is_fast = given.fast != 0,
      .calibration = {
          .context = {.threads = abi::in_range(given.threads, 0, api::kMostThreads, "threads"),
                      .memory = given.memory}}};
  for (const char* entry :
       abi::array(given.tensor_types, given.tensor_type_count, "tensor_types")) {
    const std::string text = abi::required_text(entry, "one of tensor_types");
    const size_t at = text.rfind('=');
    if (at == 0 || at == std::string::npos)
      fail("tensor_types has {}, which is not PART=TYPE", quote(text));
    options.overrides.push_back({text.substr(0, at), &writable_format(text.substr(at + 1))});
  }
  if (given.calibration_text != nullptr) options.calibration.text = given.calibration_text;
  if (given.calibration_chunks != 0)
    options.calibration.chunks =
        abi::in_range(given.calibration_chunks, 1, INT32_MAX, "calibration_chunks");
  if (options.is_fast && (given.calibration_text != nullptr || given.calibration_chunks != 0))
    fail("fast does no calibration, so it takes no calibration_text or calibration_chunks");
  return options;
}

OrderedJson report_of(const Quantizer& quantizer, const std::optional<Quality>& quality) {
  OrderedJson report = {{"files", OrderedJson::array()},
                        {"bytes", quantizer.layout().bytes()},
                        {"bits_per_weight", bits_per_weight(quantizer.choices())}};
  for (const OutputLayout::Shard& shard : quantizer.layout().shards())
    report["files"].push_back(shard.path.string());
  for (const Choice& choice : quantizer.choices()) {
    report["tensors"].push_back(
        {{"name", choice.source->name}, {"type", choice.format->name}, {"bytes", choice.bytes()}});
  }
  if (quality) report.update({{"mean_kld", quality->mean_kld}, {"same_top", quality->same_top}});
  return report;
}

}  // namespace

puna_status puna_quantize(const char* source, const char* output,
                          const puna_quantize_options* options, puna_buffer* report) {
  if (report != nullptr) *report = {};
  return abi::guarded([&] {
    const puna_quantize_options given = abi::read_struct(options, "options");
    const QuantizeOptions chosen = read_options(given);
    if (source == nullptr) return;
    const Path path = abi::required_text(output, "output");
    const OpenModel model = open_model(source, source, {.converts_to_gguf = true}, {api::warn});
    const auto check = [&](const Path& file) {
      check_output(file, model.checkpoint, {&chosen.imatrix, 1}, given.dry_run != 0);
    };
    check(path);
    const auto advance = [&](std::string_view stage, double fraction) {
      abi::call_back(given.progress, given.progress_data, std::string(stage).c_str(), fraction);
    };
    Quantizer quantizer(model.checkpoint, model.recorded, path, chosen, {advance, api::warn});
    for (const OutputLayout::Shard& shard : quantizer.layout().shards()) check(shard.path);
    if (given.dry_run == 0) quantizer.write();
    if (report != nullptr)
      *report = abi::buffer_of(
          to_text(report_of(quantizer, given.dry_run == 0 ? quantizer.measure() : std::nullopt)));
  });
}
