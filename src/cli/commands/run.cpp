#include <random>

#include "base/error.h"
#include "base/text.h"
#include "cli/commands/commands.h"
#include "cli/generation_options.h"
#include "cli/loading.h"
#include "cli/ranks.h"
#include "cli/terminal/line_editor.h"
#include "cli/terminal/terminal.h"
#include "runtime/load/text_parts.h"
#include "runtime/placement/placement.h"
#include "runtime/scheduler/chat_session.h"

namespace puna::cli {
namespace {

constexpr std::string_view kChatHelp =
    "Enter sends. For more lines: Alt-Enter, a backslash at the end, or \"\"\" before and after.\n"
    "Ctrl-C stops a reply. /clear starts again. /exit or Ctrl-D leaves.";
// mpirun keeps the terminal's keys and signals to itself.
constexpr std::string_view kChatHelpOnRanks =
    "Enter sends. For more lines: a backslash at the end, or \"\"\" before and after.\n"
    "/clear starts again. /exit or Ctrl-D leaves.";

// PROMPT, the file and piped input, with a blank line between those that have any text.
std::string gather_prompt(const Arguments& args) {
  std::string prompt = args.text.value_or("");
  const auto add = [&](const std::string& part) {
    if (prompt.empty()) {
      prompt = part;
    } else if (!trim(part).empty()) {
      prompt += "\n\n" + part;
    }
  };
  if (!args.file.empty() && args.file != "-") add(read_user_text(args.file));
  if (args.file == "-" || !input_is_terminal()) add(read_user_text("-"));
  return prompt;
}

std::string rate(size_t tokens, double seconds) {
  return tokens > 0 && seconds > 0 ? fmt::format(" at {:.1f}/s", double(tokens) / seconds) : "";
}

void print_event(const Event& event) {
  for (const ReplyPart& piece : event.pieces) {
    (piece.kind == ReplyPart::Kind::reasoning ? print_aside : print)(piece.text);
  }
}

void end_reply(const Event& reply, const Context& context) {
  if (!reply.text().empty() && !reply.text().ends_with('\n')) print("\n");
  std::string ending;
  if (reply.finish == Finish::cancelled) ending = "; interrupted";
  if (reply.finish == Finish::max_tokens) ending = "; cut at the length that -n allows";
  if (reply.finish == Finish::context_full) {
    ending =
        fmt::format("; cut at the context length of {}, which -c raises", context.context_size());
  }
  const Usage& usage = reply.usage;
  if (usage.drafted_tokens > 0) {
    ending = fmt::format("; {} of {} draft tokens accepted{}", usage.accepted_tokens,
                         usage.drafted_tokens, ending);
  }
  const size_t computed = usage.prompt_tokens - usage.cached_tokens;
  const size_t generated = usage.reply_tokens;
  note(fmt::format("[prompt: {} new tokens{}, {} cached; reply: {} tokens{}{}]", computed,
                   rate(computed, usage.prompt_seconds), usage.cached_tokens, generated,
                   rate(std::max<size_t>(generated, 1) - 1, usage.reply_seconds), ending));
}

void chat(ChatSession& session, const Context& context, const Tokenizer& tokenizer,
          const WatchedFiles& files, GenerateOptions options, bool seed_is_fixed) {
  const std::string_view help = is_terminal(stdin) ? kChatHelp : kChatHelpOnRanks;
  note(help);
  LineEditor editor;
  while (true) {
    catch_interrupts(false);
    const std::optional<std::string> message = editor.read_message();
    const std::string_view command = message ? trim(*message) : "/exit";
    if (command == "/exit" || command == "/quit" || command == "/bye") return;
    if (command.empty()) continue;
    if (command == "/help" || command == "/?") {
      note(help);
    } else if (command == "/clear") {
      session.clear();
      if (!seed_is_fixed) options.sampler.seed = std::random_device()();
      note("The conversation starts again.");
    } else {
      const Listener listener{print_event, {CancelFlag(), &catch_interrupts(true)}};
      try {
        if (const auto notice = left_out_notice(tokenizer, *message)) note(*notice);
        end_reply(session.answer(*message, options, listener), context);
      } catch (const Error& error) {
        files.check();  // if one has changed, no later message could be answered
        report_error(
            fmt::format("{}\nThat message was not added; /clear starts again.", error.what()));
      }
    }
  }
}

ChatRequest opening_of(const Arguments& args, const std::optional<Constraint>& constraint) {
  ChatRequest opening{.reasons = args.reasons,
                      .reasoning_budget = reasoning_budget(args),
                      .separates_reasoning = !args.special,
                      .constraint = constraint};
  if (args.system) opening.messages.push_back({{"role", "system"}, {"content", *args.system}});
  return opening;
}

}  // namespace

void run(const Arguments& args) {
  const bool interactive = !args.text && args.file.empty() && input_is_terminal();
  const std::optional<Constraint> constraint = chosen_constraint(args);
  const std::string prompt = gather_prompt(args);
  const bool raw = args.raw || args.suffix;
  if (raw && (args.reasons || args.reasoning_budget)) {
    throw UsageError("--reasoning and --reasoning-budget need a chat template");
  }
  if (interactive && raw) {
    throw UsageError(
        fmt::format("{} needs a PROMPT, -f FILE or piped input", args.raw ? "--raw" : "--suffix"));
  }
  if (!interactive && prompt.empty() && !raw) {
    throw UsageError(
        "the prompt is empty; give a PROMPT, -f FILE or piped input, or chat in a terminal");
  }

  OpenModel open = open_to_generate(args, Purpose::generation);
  const bool has_encoder = open.recorded.has_encoder();
  const bool is_plain = raw || (has_encoder && args.template_file.empty() && !args.template_name);
  if (is_plain && (interactive || args.system)) {
    fail("{} does not chat; give a PROMPT, -f FILE or piped input, and no --system", args.model);
  }
  ReadyModel model = ready_model(args, std::move(open), !is_plain);
  const Tokenizer& tokenizer = model.tokenizer;
  const Prompter& prompter = model.prompter;
  const std::optional<ChatTemplate>& chat_template = prompter.chat_template();
  if (!is_plain && !chat_template) {
    fail(
        "{} has no chat template; use --raw to continue text, or give --chat-template NAME, such "
        "as chatml, or --chat-template-file",
        args.model);
  }
  GenerateOptions options = model.defaults;
  if (chat_template && !chat_template->end_of_turn().empty() && !args.ignore_eos) {
    options.stops.push_back(chat_template->end_of_turn());
  }
  const ChatRequest opening = opening_of(args, constraint);

  // A broken template or grammar, or an oversized prompt, is refused before the weights are read.
  std::vector<Token> tokens;
  if (chat_template) {
    ChatRequest first = opening;
    first.messages.push_back({{"role", "user"}, {"content", interactive ? "Hello" : prompt}});
    PreparedChat prepared = prompter.prepare(first);
    for (const std::string& warning : prepared.warnings) note("Note: " + warning);
    tokens = std::move(prepared.prompt);
    options.rules = prepared.rules;
  } else {
    tokens = args.suffix
                 ? with_context("--suffix",
                                [&] { return tokenizer.encode_infill(prompt, *args.suffix); })
                 : tokenizer.encode(prompt, {.special = raw});
    if (constraint) options.rules = prompter.constrain(*constraint);
  }
  const std::string given = args.system.value_or("") + prompt + args.suffix.value_or("");
  if (const auto notice = left_out_notice(tokenizer, given)) note(*notice);
  check_prompt_size(tokens.size(), footprint(model.recorded, context_options(args)).context_size,
                    has_encoder);

  ContextOptions sizes = context_options(args, tokens.size() + options.max_tokens.value_or(1));
  choose_drafters(args, model, 1, sizes);
  const std::unique_ptr<DiskCache> disk = open_disk_cache(args, note);
  const std::unique_ptr<Context> context = load_context(model, sizes);
  SharingOptions sharing{.is_on = disk != nullptr, .disk = disk.get()};
  sharing.add_fingerprint(model.checkpoint, *context);
  if (context->context_size() > model.recorded.context_length) {
    note(fmt::format("The model was trained for {} tokens, and may do badly beyond them.",
                     model.recorded.context_length));
  }
  if (interactive && chat_template) {
    const std::string devices = device_names(*context->budget().placement);
    note(devices != "cpu" ? fmt::format("{} on {}", args.model, devices)
                          : fmt::format("{} on {} threads with {} kernels", args.model,
                                        context->pool().size(), context->isa()));
    ChatSession session(*context, tokenizer, prompter, opening, model.drafts, sharing);
    chat(session, *context, tokenizer, model.watched_files(), options, args.seed.has_value());
  } else {
    Scheduler scheduler(*context, tokenizer, {.sharing = sharing, .drafts = model.drafts});
    options.starts_text = !raw || has_encoder || (prompt.empty() && !args.suffix);
    end_reply(generate(scheduler, tokens, options, {print_event}), *context);
  }
}

}  // namespace puna::cli
