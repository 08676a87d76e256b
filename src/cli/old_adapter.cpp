#include "cli/old_adapter.h"

#include <cmath>
#include <cstring>

#include "base/error.h"
#include "base/text.h"
#include "cli/terminal/terminal.h"
#include "weights/checkpoint/gguf_writer.h"
#include "weights/checkpoint/old_checkpoint.h"

namespace puna::cli {
namespace {

// The type to write, or null to keep each tensor's own.
const Format* chosen_format(const Arguments& args) {
  const std::string type = upper(args.type.value_or(""));
  const bool has_more = args.shard_size > 0 || !args.overrides.empty() || !args.imatrix.empty() ||
                        !args.file.empty() || args.chunks || !args.merged_adapters.empty();
  if (has_more || (type != "COPY" && type != "F16" && type != "F32")) {
    throw UsageError("an adapter takes --type COPY, F16 or F32, and no option that is for models");
  }
  return find_format(type);
}

std::string bytes_as(const Tensor& tensor, const Format& format) {
  const std::vector<float> values = tensor.decode();
  std::string bytes(format.bytes_for(values.size()), '\0');
  auto* out = reinterpret_cast<uint8_t*>(bytes.data());
  if (&format == &kF32) {
    std::memcpy(out, values.data(), bytes.size());
  } else {
    format.encode(values, out);
  }
  std::vector<float> stored(values.size());
  format.decode(out, stored);
  if (!std::ranges::all_of(stored, [](float value) { return std::isfinite(value); })) {
    fail("tensor {} has a weight that is not finite in {}", quote(tensor.name), format.name);
  }
  return bytes;
}

}  // namespace

bool convert_old_adapter(const Arguments& args) {
  std::error_code absent;
  if (!std::filesystem::is_regular_file(args.model, absent) ||
      !is_old_adapter(Mapping::open(args.model).bytes())) {
    return false;
  }
  const Format* format = chosen_format(args);
  const Checkpoint adapter = open_checkpoint(args.model);
  if (adapter.owns(args.output)) {
    fail("{} is the adapter itself; give another name for the output", args.output);
  }
  for (const std::string& line : conversion_notes(adapter)) note(line);
  std::vector<Tensor> written;
  std::string data;
  for (const auto& [name, tensor] : adapter.tensors) {
    written.push_back({name, format != nullptr ? format : tensor.format, tensor.shape});
    data += bytes_as(tensor, *written.back().format) + gguf_padding(written.back());
  }
  const std::string header = gguf_header(adapter.metadata, written);
  adapter.watched.check();
  if (!args.dry_run) write_file(args.output, header + data);
  print_beside(args.output, fmt::format("{:17}{}\n{:17}{} bytes", "file", args.output, "size",
                                        header.size() + data.size()));
  return true;
}

}  // namespace puna::cli
