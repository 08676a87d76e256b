#include "engine/reply_writer.h"

#include <algorithm>
#include <utility>

namespace puna {
namespace {

SamplerSettings for_choice(SamplerSettings settings, int choice) {
  settings.seed += choice;
  return settings;
}

}  // namespace

ReplyWriter::ReplyWriter(const Tokenizer& tokenizer, const GenerateOptions& options, int choice)
    : tokenizer_(tokenizer),
      options_(options),
      sampler_(for_choice(options.sampler, choice)),
      stream_(options.stops),
      find_cut_(options.find_cut),
      drop_space_(options.starts_text && tokenizer.adds_leading_space()) {}

Token ReplyWriter::add(std::span<const float> logits, std::span<const Token> history,
                       Event& event) {
  const Token token = sampler_.sample(logits, {history, history.size() - written_++,
                                               [&](Token id) { return tokenizer_.piece(id); }});
  event.tokens.push_back(token);
  if (std::ranges::count(tokenizer_.end_tokens(), token) > 0) {
    event.finish = Finish::end_token;
    return token;
  }
  if (const std::optional<ScoreOptions>& wanted = options_.scores) {
    held_scores_.emplace_back(
        wanted->after_sampling ? score_token(sampler_.distribution(), token, wanted->alternatives)
                               : score_token(logits, token, wanted->alternatives),
        bytes_pushed_);
  }
  write(token, event);
  release_scores(event);
  return token;
}

void ReplyWriter::write(Token token, Event& event) {
  std::string_view piece = tokenizer_.piece(token);
  if (tokenizer_.is_control(token) && !options_.show_control_tokens) {
    if (std::ranges::count(options_.stops, piece) == 0) return;
    if (options_.scores) held_scores_.pop_back();
    event.finish = Finish::stop_string;
    event.detail = piece;
    return;
  }
  if (std::exchange(drop_space_, false) && piece.starts_with(' ')) piece.remove_prefix(1);
  bytes_pushed_ += piece.size();
  emit(stream_.push(piece), event);
  if (!stream_.stopped() || is_cut_) return;
  event.finish = Finish::stop_string;
  event.detail = stream_.stop();
}

void ReplyWriter::emit(std::string_view text, Event& event) {
  if (is_cut_) return;
  const std::optional<size_t> cut = find_cut_ ? find_cut_(text) : std::nullopt;
  add_piece(event.pieces, Piece::Kind::text, text.substr(0, cut.value_or(text.size())));
  is_cut_ = cut.has_value();
  if (is_cut_) event.finish = Finish::max_tokens;
}

void ReplyWriter::release_scores(Event& event) {
  const size_t withheld = stream_.withheld();
  for (; !held_scores_.empty(); held_scores_.pop_front()) {
    if (withheld > 0 && held_scores_.front().second + withheld >= bytes_pushed_) return;
    event.scores.push_back(std::move(held_scores_.front().first));
  }
}

void ReplyWriter::finish(Event& event) {
  emit(stream_.finish(), event);
  release_scores(event);
}

}  // namespace puna
