#include "base/error.h"
#include "cli/commands/commands.h"
#include "cli/generation_options.h"
#include "cli/loading.h"
#include "cli/terminal/terminal.h"
#include "runtime/load/text_parts.h"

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
  std::string list;
  for (const Token token :
       tokenizer.encode(text, {.add_ends = !args.no_bos, .special = args.special})) {
    if (!list.empty()) list += ", ";
    list += std::to_string(token);
  }
  print("[" + list + "]\n");
}

}  // namespace puna::cli
