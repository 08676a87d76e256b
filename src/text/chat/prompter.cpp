#include "text/chat/prompter.h"

#include <mutex>

#include "base/error.h"
#include "text/chat/capabilities.h"
#include "text/chat/fit/fitter.h"
#include "text/chat/fit/history.h"
#include "text/chat/fit/retold_calls.h"
#include "text/chat/messages.h"
#include "text/chat/reply/reply_grammar.h"
#include "text/grammar/budget.h"

namespace puna {
namespace {

using Start = ReplyLayout::Start;

// Whether the template itself, and not the user's text, ends the prompt with `delimiter`.
bool ends_with_delimiter(const MarkedText& prompt, const Delimiter& delimiter) {
  const size_t own = prompt.from_request.empty() ? 0 : prompt.from_request.back().end;
  return trim_end(std::string_view(prompt.bytes).substr(own)).ends_with(delimiter.plain());
}

// Removes a final assistant message that the reply is to continue, and returns its text.
std::string take_assistant_prefill(OrderedJson& messages, bool strict,
                                   std::vector<std::string>& warnings) {
  if (messages.empty() || !has_role(messages.back(), "assistant") ||
      !messages.back().value("tool_calls", OrderedJson()).empty()) {
    return {};
  }
  std::string text =
      message_text(messages.back(), fmt::format("messages[{}]", messages.size() - 1));
  messages.erase(messages.size() - 1);
  if (messages.empty()) {
    if (strict) fail("the assistant's message to continue needs another before it");
    messages.push_back(opening_message());
    warnings.emplace_back("a user message was added before the assistant's message to continue");
  }
  return text;
}

}  // namespace

class Prompter::Parts {
 public:
  Parts(Tokenizer own_tokenizer, std::optional<ChatTemplate> own_template)
      : tokenizer(std::move(own_tokenizer)), chat_template(std::move(own_template)) {}

  struct Style {
    TemplateCapabilities caps;
    ReasoningSyntax reasoning;
    CallSyntax calls;
  };

  // The style and the token trie are built on first use, as many callers need neither.
  const Style& style() const {
    std::call_once(has_style_, [&] {
      const TemplateCapabilities caps = probe_capabilities(chat_template.value());
      style_ = {caps, caps.reasoning ? *caps.reasoning : reasoning_syntaxes()[0],
                caps.calls ? *caps.calls : generic_call_syntax()};
      style_.reasoning.bind_controls(tokenizer);
      style_.calls.bind_controls(tokenizer);
      fitter_.emplace(*chat_template, style_.caps, style_.calls);
    });
    return style_;
  }
  const TokenTrie& trie() const {
    std::call_once(has_trie_, [&] { trie_.emplace(tokenizer); });
    return *trie_;
  }

  struct Prompt {
    MarkedText text;
    Start start = Start::header;
    bool has_closed_reasoning = false;
    std::string prefill = {};  // the reply's text so far
    std::vector<std::string> warnings = {};
  };
  Prompt render(const ChatRequest& request) const;

  const Tokenizer tokenizer;
  const std::optional<ChatTemplate> chat_template;

 private:
  mutable std::once_flag has_style_;
  mutable Style style_;
  mutable std::optional<Fitter> fitter_;  // made with the style
  mutable std::once_flag has_trie_;
  mutable std::optional<TokenTrie> trie_;
};

Prompter::Parts::Prompt Prompter::Parts::render(const ChatRequest& request) const {
  const ReasoningSyntax& syntax = style().reasoning;
  Prompt prompt;
  OrderedJson messages = request.messages;
  if (!request.strict) {
    replace_media(messages, prompt.warnings);
    report_unread_keys(messages,
                       chat_template->source() + chat_template->tool_source().value_or(""),
                       prompt.warnings);
  }
  pair_results(messages, prompt.warnings);
  const auto has_calls = [](const OrderedJson& message) {
    return has_role(message, "tool") || !tool_calls(message).empty();
  };
  if (request.tool_choice == ChatRequest::ToolChoice::none &&
      std::any_of(messages.begin(), messages.end(), has_calls)) {
    retell_calls(messages);
    prompt.warnings.emplace_back("tool_choice is none, so earlier calls are shown as plain text");
  }
  // Few templates know OpenAI's newer name for the system role.
  if (chat_template->source().find("developer") == std::string::npos) rename_developer(messages);
  join_leading_system(messages);
  if (request.continues_last_message) {
    prompt.prefill = take_assistant_prefill(messages, request.strict, prompt.warnings);
  }
  prompt.text = fitter_->render(std::move(messages), request, prompt.warnings);
  const std::string& prefill = prompt.prefill;
  std::string& bytes = prompt.text.bytes;
  if (ends_with_delimiter(prompt.text, syntax.opens[0])) {
    prompt.start = Start::reasoning;
    if (request.reasons == false || request.reasoning_budget == 0 || !prefill.empty()) {
      bytes += syntax.closes[0].plain() + "\n\n";
      prompt.start = Start::header;
    }
  }
  prompt.has_closed_reasoning =
      syntax.text_opens.empty() && ends_with_delimiter(prompt.text, syntax.closes[0]);
  if (prefill.empty()) return prompt;
  if (!syntax.text_opens.empty()) bytes += syntax.text_opens[0].plain();
  prompt.text.from_request.push_back({bytes.size(), bytes.size() + prefill.size()});
  bytes += prefill;
  prompt.start = Start::text;
  return prompt;
}

Prompter::Prompter(Tokenizer tokenizer, std::optional<ChatTemplate> chat_template)
    : parts_(std::make_shared<Parts>(std::move(tokenizer), std::move(chat_template))) {}

const std::optional<ChatTemplate>& Prompter::chat_template() const { return parts_->chat_template; }

bool Prompter::reasons() const { return parts_->style().caps.reasoning != nullptr; }

std::string_view Prompter::call_syntax_name() const { return parts_->style().calls.name; }

MarkedText Prompter::render(const ChatRequest& request, std::vector<std::string>* warnings) const {
  Parts::Prompt prompt = parts_->render(request);
  if (warnings != nullptr) std::ranges::move(prompt.warnings, std::back_inserter(*warnings));
  return std::move(prompt.text);
}

PreparedChat Prompter::prepare(const ChatRequest& request) const {
  const bool must_call = request.tool_choice == ChatRequest::ToolChoice::required;
  if (must_call && request.tools.empty())
    fail("tool_choice asks for a call, but there are no tools");
  const Parts::Prompt prompt = parts_->render(request);
  const Parts::Style& style = parts_->style();
  const Tokenizer& tokenizer = parts_->tokenizer;
  const auto rules = std::make_shared<ReplyRules>();
  PreparedChat prepared{tokenizer.encode_chat(prompt.text), rules, !prompt.prefill.empty(),
                        prompt.warnings};
  if (request.reasons == true && !reasons()) {
    prepared.warnings.emplace_back("reasoning was asked for, but this model's template has none");
  } else if (request.variables.contains("reasoning_effort") &&
             chat_template()->source().find("reasoning_effort") == std::string::npos) {
    prepared.warnings.emplace_back("this model's template has no levels of reasoning effort");
  }

  // Any model may begin with <think>, but a constraint allows that only if the template reasons.
  const bool is_bound = request.constraint || must_call;
  rules->layout = {
      .start = prompt.start,
      .reasoning = style.reasoning,
      .may_open_reasoning =
          prompt.start == Start::header && !prompt.has_closed_reasoning && (reasons() || !is_bound),
      .separates_reasoning = request.separates_reasoning,
      .trims_text = !request.constraint || request.constraint->kind == Constraint::Kind::schema,
      .calls = request.tools.empty() ? CallSyntax() : style.calls,
      .may_call_after_text = !request.constraint};
  for (const std::vector<Token>& controls :
       {style.reasoning.controls(), rules->layout.calls.controls()}) {
    rules->markers.insert(controls.begin(), controls.end());
  }
  rules->reasoning_budget = request.reasons == false ? 0 : request.reasoning_budget;
  const std::string line_feed = style.reasoning.text_opens.empty() ? "\n" : "";
  rules->reasoning_close =
      tokenizer.encode_chat({line_feed + style.reasoning.closes[0].plain(), {}});
  rules->keeps_first_space = request.constraint.has_value();
  if (!request.constraint && request.tools.empty() && !is_barred_from_calls(request))
    return prepared;
  if (prepared.prompt.size() > request.max_prompt_tokens) return prepared;

  rules->matcher =
      reply_matcher(request, tokenizer, parts_->trie(), rules->layout, prepared.warnings);
  if (!rules->matcher->take(prompt.prefill)) {
    fail("the last message is the start of the reply, but the tools or the format do not allow it");
  }
  return prepared;
}

std::shared_ptr<const ReplyRules> Prompter::constrain(const Constraint& constraint,
                                                      const std::atomic<bool>* cancel) const {
  Grammar grammar;
  grammar.budget().heed(cancel);
  grammar.start = add_constraint(grammar, constraint, parts_->tokenizer);
  grammar.budget().heed(nullptr);
  return std::make_shared<ReplyRules>(ReplyRules{
      .matcher = Matcher(std::move(grammar), parts_->trie()), .keeps_first_space = true});
}

}  // namespace puna
