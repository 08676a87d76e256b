#include "runtime/scheduler/reply_writer.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/error.h"

namespace puna {
namespace {

const ReplyRules kPlainText;

SamplerSettings for_choice(SamplerSettings settings, int choice) {
  settings.seed += choice;
  return settings;
}

}  // namespace

ReplyWriter::ReplyWriter(const Tokenizer& tokenizer, const GenerateOptions& options, int choice)
    : tokenizer_(tokenizer),
      options_(options),
      rules_(options.rules ? *options.rules : kPlainText),
      sampler_(for_choice(options.sampler, choice)),
      matcher_(rules_.matcher),
      stream_(options.stops),
      parser_(rules_.layout),
      find_cut_(options.find_cut),
      drop_space_(options.starts_text && tokenizer.adds_leading_space() &&
                  !rules_.keeps_first_space) {}

bool ReplyWriter::allows_only_the_end(std::span<const uint32_t> mask) const {
  if (!matcher_ || !matcher_->is_match()) return false;
  size_t allowed = 0;
  for (size_t i = 0; i < mask.size() && allowed <= tokenizer_.end_tokens().size(); ++i) {
    allowed += std::popcount(mask[i]);
  }
  return allowed <= tokenizer_.end_tokens().size();
}

std::optional<Token> ReplyWriter::take_forced(const Usage& usage) {
  const std::optional<int>& budget = rules_.reasoning_budget;
  if (!parser_.is_reasoning()) {
    forced_ = {};
  } else if (forced_.empty() && budget && usage.reasoning_tokens >= *budget) {
    forced_ = rules_.reasoning_close;
  }
  if (forced_.empty()) return std::nullopt;
  return std::exchange(forced_, forced_.subspan(1))[0];
}

std::optional<Token> ReplyWriter::add(std::span<const float> logits, std::span<const Token> history,
                                      Event& event, ThreadPool* threads) {
  const std::span<const Token> ends = tokenizer_.end_tokens();
  const auto mask = matcher_ ? matcher_->mask() : std::span<const uint32_t>();
  // A constraint that is complete ends the reply, even if the end tokens are banned.
  const bool is_whole = allows_only_the_end(mask);
  if (is_whole && ends.empty()) {
    event.finish = Finish::end_token;
    return std::nullopt;
  }
  const std::optional<Token> forced = is_whole ? ends[0] : take_forced(event.usage);
  const History before{history, history.size() - event.usage.reply_tokens,
                       [&](Token id) { return tokenizer_.piece(id); }};
  const Token token = forced ? *forced : sampler_.sample(logits, before, mask, threads);
  if (matcher_) PUNA_ASSERT(matcher_->take(token));
  event.tokens.push_back(token);
  ++event.usage.reply_tokens;
  if (std::ranges::count(ends, token) > 0) {
    event.finish = Finish::end_token;
    return token;
  }
  if (const std::optional<ScoreOptions>& wanted = options_.scores) {
    if (forced) Sampler::distribution().assign({{token, 0}});  // it was certain
    held_scores_.emplace_back(
        wanted->after_sampling ? score_token(Sampler::distribution(), token, wanted->alternatives)
                               : score_token(logits, token, wanted->alternatives, threads),
        bytes_pushed_);
  }
  if (parser_.is_reasoning()) ++event.usage.reasoning_tokens;
  write(token, event);
  release_scores(event);
  return token;
}

void ReplyWriter::write(Token token, Event& event) {
  std::string_view piece = tokenizer_.piece(token);
  const bool is_marker = rules_.markers.contains(token);
  if (tokenizer_.is_control(token) && (is_marker || !options_.show_control_tokens)) {
    if (std::ranges::count(options_.stops, piece) > 0) {
      if (options_.scores) held_scores_.pop_back();
      event.finish = Finish::stop_string;
      event.detail = piece;
    } else if (is_marker) {
      emit(stream_.finish() + as_control(piece), event);
    }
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
  parser_.push(text.substr(0, cut.value_or(text.size())), event.pieces);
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
  parser_.finish(event.pieces);
  release_scores(event);
}

}  // namespace puna
