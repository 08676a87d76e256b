#include "runtime/scheduler/chat_session.h"

namespace puna {

std::vector<Token> keep_held_spelling(const Tokenizer& tokenizer, std::span<const Token> held,
                                      std::span<const Token> fresh) {
  size_t held_kept = 0;
  size_t fresh_replaced = 0;
  // What each side has spelled since they last ended at the same byte.
  std::string held_text;
  std::string fresh_text;
  for (size_t h = 0, f = 0; h < held.size() || held_text.size() > fresh_text.size();) {
    const bool held_is_behind = held_text.size() <= fresh_text.size();
    if (f == fresh.size() && (!held_is_behind || held_text.size() == fresh_text.size())) break;
    if (held_text.empty() && held[h] == fresh[f]) {
      held_kept = ++h;
      fresh_replaced = ++f;
      continue;
    }
    const Token token = held_is_behind ? held[h++] : fresh[f++];
    if (tokenizer.is_control(token) || tokenizer.piece(token).empty()) break;
    (held_is_behind ? held_text : fresh_text) += tokenizer.piece(token);
    if (!held_text.starts_with(fresh_text) && !fresh_text.starts_with(held_text)) break;
    if (held_text.size() == fresh_text.size()) {
      held_kept = h;
      fresh_replaced = f;
      held_text.clear();
      fresh_text.clear();
    }
  }
  std::vector<Token> tokens(held.begin(), held.begin() + ptrdiff_t(held_kept));
  tokens.insert(tokens.end(), fresh.begin() + ptrdiff_t(fresh_replaced), fresh.end());
  return tokens;
}

ChatSession::ChatSession(Context& context, const Tokenizer& tokenizer, const Prompter& prompter,
                         ChatRequest opening, const DraftOptions& drafts,
                         const SharingOptions& sharing)
    : scheduler_(context, tokenizer,
                 {.sharing = {.kept_bytes = context.footprint().pool(4 * kPageCells, 3),
                              .disk = sharing.disk,
                              .fingerprint = sharing.fingerprint},
                  .drafts = drafts}),
      tokenizer_(tokenizer),
      prompter_(prompter),
      opening_(std::move(opening)),
      chat_(opening_) {}

Event ChatSession::answer(std::string question, GenerateOptions options, const Listener& listener) {
  ChatRequest chat = chat_;
  chat.messages.push_back({{"role", "user"}, {"content", std::move(question)}});
  const PreparedChat prepared = prompter_.prepare(chat);
  std::vector<Token> prompt = keep_held_spelling(tokenizer_, tokens_, prepared.prompt);
  options.rules = prepared.rules;
  options.starts_text = true;
  Event reply = generate(scheduler_, prompt, options, listener);
  if (reply.finish == Finish::cancelled && reply.pieces.empty()) return reply;
  chat.messages.push_back({{"role", "assistant"}, {"content", reply.text()}});
  if (const std::string reasoning = reply.text(ReplyPart::Kind::reasoning); !reasoning.empty()) {
    chat.messages.back()["reasoning_content"] = reasoning;
  }
  chat_ = std::move(chat);
  tokens_ = std::move(prompt);
  tokens_.insert(tokens_.end(), reply.tokens.begin(), reply.tokens.end());
  return reply;
}

void ChatSession::clear() {
  chat_ = opening_;
  tokens_.clear();
}

}  // namespace puna
