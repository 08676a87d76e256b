#include "text/chat/prompter.h"

#include <mutex>

#include "base/error.h"
#include "text/chat/capabilities.h"
#include "text/chat/messages.h"
#include "text/chat/reply/reply_grammar.h"
#include "text/chat/tool_prompt.h"
#include "text/grammar/budget.h"

namespace puna {
namespace {

using Start = ReplyLayout::Start;

// Whether the template itself, and not the user's text, ends the prompt with `delimiter`.
bool ends_with_delimiter(const MarkedText& prompt, const Delimiter& delimiter) {
  const size_t own = prompt.from_request.empty() ? 0 : prompt.from_request.back().end;
  return trim_end(std::string_view(prompt.bytes).substr(own)).ends_with(delimiter.plain());
}

// Merges the leading system messages, and renames "developer" to "system": many templates take one
// system message, and few know OpenAI's newer name for it.
void normalise_system(OrderedJson& messages, bool knows_developer) {
  for (OrderedJson& message : messages) {
    if (!knows_developer && has_role(message, "developer")) message["role"] = "system";
  }
  size_t count = 0;
  std::string text;
  for (; count < messages.size() && has_role(messages[count], "system"); ++count) {
    text += (count > 0 ? "\n\n" : "") +
            message_text(messages[count], fmt::format("messages[{}]", count));
  }
  if (count < 2) return;
  messages.erase(messages.begin() + 1, messages.begin() + ptrdiff_t(count));
  messages[0]["content"] = text;
}

// Removes a final assistant message that the reply is to continue, and returns its text.
std::string take_assistant_prefill(OrderedJson& messages) {
  if (messages.empty() || !has_role(messages.back(), "assistant") ||
      !messages.back().value("tool_calls", OrderedJson()).empty()) {
    return {};
  }
  if (messages.size() == 1) fail("the assistant's message to continue needs another before it");
  std::string text =
      message_text(messages.back(), fmt::format("messages[{}]", messages.size() - 1));
  messages.erase(messages.size() - 1);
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
  };
  Prompt render(const ChatRequest& request) const;

  const Tokenizer tokenizer;
  const std::optional<ChatTemplate> chat_template;

 private:
  MarkedText render_messages(OrderedJson messages, const ChatRequest& request) const;

  mutable std::once_flag has_style_;
  mutable Style style_;
  mutable std::once_flag has_trie_;
  mutable std::optional<TokenTrie> trie_;
};

MarkedText Prompter::Parts::render_messages(OrderedJson messages,
                                            const ChatRequest& request) const {
  const TemplateCapabilities& caps = style().caps;
  // A model that sees tools tries to call them, in whatever words are left to it.
  const bool shows_tools = request.tool_choice != ChatRequest::ToolChoice::none;
  const bool is_native = caps.calls != nullptr && caps.lists_tools;
  ToolPrompt tool_prompt;
  if (caps.calls == nullptr) tool_prompt.rewrite_history(messages);
  if (shows_tools && !is_native && !request.tools.empty() && !messages.empty()) {
    tool_prompt.describe(messages, request.tools, style().calls, caps.takes_system);
  }
  OrderedJson variables = request.variables;
  if (request.reasons) variables["enable_thinking"] = variables["thinking"] = *request.reasons;
  return tool_prompt.with_delimiters(chat_template->render(
      OrderedJson{{"messages", std::move(messages)},
                  {"tools", shows_tools && is_native ? request.tools : OrderedJson()},
                  {"add_generation_prompt", request.adds_generation_prompt},
                  {"chat_template_kwargs", std::move(variables)}}));
}

Prompter::Parts::Prompt Prompter::Parts::render(const ChatRequest& request) const {
  OrderedJson messages = request.messages;
  normalise_system(messages, chat_template->source().find("developer") != std::string::npos);
  const std::string prefill =
      request.continues_last_message ? take_assistant_prefill(messages) : "";
  Prompt prompt{.text = render_messages(std::move(messages), request), .prefill = prefill};
  std::string& bytes = prompt.text.bytes;
  const ReasoningSyntax& syntax = style().reasoning;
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

MarkedText Prompter::render(const ChatRequest& request) const {
  return parts_->render(request).text;
}

PreparedChat Prompter::prepare(const ChatRequest& request) const {
  const bool must_call = request.tool_choice == ChatRequest::ToolChoice::required;
  if (must_call && request.tools.empty())
    fail("tool_choice asks for a call, but there are no tools");
  const Parts::Prompt prompt = parts_->render(request);
  const Parts::Style& style = parts_->style();
  const Tokenizer& tokenizer = parts_->tokenizer;
  const auto rules = std::make_shared<ReplyRules>();
  PreparedChat prepared{tokenizer.encode_chat(prompt.text), rules, !prompt.prefill.empty()};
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
