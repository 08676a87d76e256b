#include "text/chat/reply/reply_parser.h"

#include <utility>

namespace puna {

ReplyParser::ReplyParser(const ReplyLayout& layout)
    : layout_(layout),
      state_(layout.start == ReplyLayout::Start::header      ? State::header
             : layout.start == ReplyLayout::Start::reasoning ? State::reasoning
                                                             : State::text),
      may_open_reasoning_(layout.may_open_reasoning),
      skips_spaces_(is_reasoning() && layout.separates_reasoning) {}

void ReplyParser::push(std::string_view bytes, std::vector<ReplyPart>& parts) {
  parts_ = &parts;
  held_ += bytes;
  std::string_view rest = held_;
  for (Step used; !rest.empty() && (used = read(rest));) rest.remove_prefix(*used);
  held_.erase(0, held_.size() - rest.size());
}

void ReplyParser::finish(std::vector<ReplyPart>& parts) {
  parts_ = &parts;
  const std::string rest = std::exchange(held_, {});
  const std::string_view trimmed = trim_start(rest);
  // A call or header that was cut off is dropped, not shown as text.
  const bool is_markup = (!is_reasoning() && match_any(layout_.calls.trigger, trimmed)) ||
                         (state_ == State::header && !layout_.reasoning.text_opens.empty());
  if (is_markup || (state_ != State::header && state_ != State::text && !is_reasoning())) return;
  add(with_controls(skips_spaces_ ? trimmed : rest, false));
}

void ReplyParser::add(std::string_view text) {
  const bool is_apart = is_reasoning() && layout_.separates_reasoning;
  add_reply_part(*parts_, is_apart ? ReplyPart::Kind::reasoning : ReplyPart::Kind::text, text);
}

ReplyParser::Step ReplyParser::read(std::string_view text) {
  if (state_ == State::header) return read_header(text);
  if (state_ == State::reasoning || state_ == State::text) return read_body(text);
  if (state_ == State::after_call) return read_after_call(text);
  if (state_ == State::call_end) {
    const Match close = match_any(layout_.calls.closes, text);
    if (close.kind == Match::partial) return std::nullopt;
    state_ = State::after_call;
    return close.size;
  }
  std::string json;
  const size_t used = arguments_->read(text, json);
  add_reply_part(*parts_, ReplyPart::Kind::arguments, json);
  if (arguments_->is_done()) state_ = State::call_end;
  return used > 0 || arguments_->is_done() ? Step(used) : std::nullopt;
}

ReplyParser::Step ReplyParser::pass_delimiter(std::string_view delimiter, State next) {
  if (!layout_.separates_reasoning) add(with_controls(delimiter, true));
  const bool has_headers = !layout_.reasoning.text_opens.empty();
  skips_spaces_ = layout_.separates_reasoning && !has_headers &&
                  (next == State::reasoning || layout_.trims_text);
  may_open_reasoning_ = may_open_reasoning_ && has_headers;
  state_ = next;
  return delimiter.size();
}

ReplyParser::Step ReplyParser::read_header(std::string_view text) {
  const ReasoningSyntax& syntax = layout_.reasoning;
  const Match reasoning = may_open_reasoning_ ? match_any(syntax.opens, text) : Match();
  const Match between = match_any(syntax.between, text);
  const Match body = match_any(syntax.text_opens, text) | match_any(syntax.aside_opens, text);
  if (const Match delimiter = reasoning | between | body) {
    return pass_delimiter(text.substr(0, delimiter.size), reasoning ? State::reasoning
                                                          : between ? State::header
                                                                    : State::text);
  }
  const Match call = take_call(layout_.calls.opens, text);
  if (call) return call.size;
  if ((reasoning | between | body | call).kind == Match::partial) return std::nullopt;
  state_ = State::text;
  return 0;
}

ReplyParser::Step ReplyParser::read_body(std::string_view text) {
  const bool is_space = kSpaces.find(text[0]) != std::string_view::npos;
  if (skips_spaces_ && is_space) return 1;
  skips_spaces_ = false;
  const bool may_close = is_reasoning() || !layout_.reasoning.text_opens.empty();
  const Match close = may_close ? match_any(layout_.reasoning.closes, text) : Match();
  if (close) return pass_delimiter(text.substr(0, close.size), State::header);
  const bool may_call =
      !is_reasoning() && layout_.may_call_after_text && !layout_.calls.trigger.empty();
  const Match call = may_call ? take_call(layout_.calls.opens, text) : Match();
  if (call) return call.size;
  if ((close | call).kind == Match::partial) return std::nullopt;
  if (text[0] == kControlStart) {
    const size_t end = text.find(kControlEnd);
    return end == std::string_view::npos ? std::nullopt : Step(end + 1);
  }
  add(text.substr(0, 1));
  return 1;
}

ReplyParser::Step ReplyParser::read_after_call(std::string_view text) {
  const Match call = take_call(layout_.calls.next_opens, text);
  if (call) return call.size;
  const Match end = match_any(layout_.calls.last_closes, text);
  if (call.kind == Match::partial || end.kind == Match::partial) return std::nullopt;
  state_ = State::text;
  skips_spaces_ = true;
  return end.size;
}

Match ReplyParser::take_call(const Delimiters& opens, std::string_view text) {
  const CallSyntax& syntax = layout_.calls;
  const Match open = layout_.tools.empty() ? Match() : match_any(opens, text);
  if (!open) return open;
  Match best;
  for (const auto& [name, types] : layout_.tools) {
    size_t size = open.size;
    const auto goes_on = [&](const Match& part) {
      size += part.size;
      if (!part) best = best | part;
      return bool(part);
    };
    if (goes_on(match_literal(text.substr(size), name)) &&
        goes_on(match_any(syntax.name_closes, text.substr(size))) &&
        goes_on(ArgumentReader::match_start(syntax, text.substr(size)))) {
      add_reply_part(*parts_, ReplyPart::Kind::call, name);
      arguments_.emplace(syntax, types);
      state_ = State::arguments;
      return {Match::yes, size};
    }
  }
  return best;
}

}  // namespace puna
