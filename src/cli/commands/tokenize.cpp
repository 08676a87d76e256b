#include "base/error.h"
#include "cli/commands/commands.h"
#include "cli/generation_options.h"
#include "cli/loading.h"
#include "cli/terminal/terminal.h"
#include "runtime/load/text_parts.h"
#include "text/tokenizer/id_list.h"

namespace puna::cli {
namespace {

std::string gather_text(const Arguments& args) {
  if (args.text) return *args.text;
  if (args.file.empty() && is_terminal(stdin)) {
    throw UsageError("give a TEXT, -f FILE or piped input");
  }
  return read_input(args.file.empty() ? "-" : args.file);
}

}  // namespace

void tokenize(const Arguments& args) {
  const std::string text = gather_text(args);
  const Path path = locate_model(args.model, hub::Need::tokenizer);
  const Checkpoint checkpoint = open_model_files(path, note, FolderWeights::ignored);
  const Tokenizer tokenizer = load_tokenizer(checkpoint, args.tokenizer_family);
  if (const auto notice = left_out_notice(tokenizer, text)) note(*notice);
  const std::vector<Token> ids =
      tokenizer.encode(text, {.add_ends = !args.no_bos, .special = args.special});
  // In parts, whose text stays in the CPU's cache.
  constexpr size_t kIdsPerPart = 8192;
  print("[");
  for (size_t at = 0; at < ids.size(); at += kIdsPerPart) {
    const auto part = std::span(ids).subspan(at, std::min(kIdsPerPart, ids.size() - at));
    print(join_ids(part, ", ").append(at + part.size() < ids.size() ? ", " : ""));
  }
  print("]\n");
}

}  // namespace puna::cli
