#include "engine/generate.h"

#include <algorithm>
#include <chrono>

#include "base/error.h"
#include "chat/reply_stream.h"

namespace puna {
namespace {

// A template may write the end of a prompt differently once the reply is history, as Qwen's does
// with its opening <think>. A checkpoint this far back comes before that.
constexpr int kRewrittenTokens = 8;

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

// Turns sampled tokens into the reply, and says when it is over.
class ReplyWriter {
 public:
  ReplyWriter(const Tokenizer& tokenizer, const GenerateOptions& options, Reply& reply)
      : tokenizer_(tokenizer),
        options_(options),
        reply_(reply),
        stream_(options.stops),
        drop_space_(options.starts_text && tokenizer.adds_leading_space()) {}

  std::optional<Finish> add(Token token) {
    reply_.tokens.push_back(token);
    if (std::ranges::count(tokenizer_.end_tokens(), token) > 0) return Finish::end_token;
    std::string_view piece = tokenizer_.piece(token);
    if (tokenizer_.is_control(token) && !options_.show_control_tokens) {
      if (std::ranges::count(options_.stops, piece) > 0) return Finish::stop_string;
      return std::nullopt;
    }
    if (std::exchange(drop_space_, false) && piece.starts_with(' ')) piece.remove_prefix(1);
    emit(stream_.push(piece));
    return stream_.stopped() ? std::optional(Finish::stop_string) : std::nullopt;
  }

  void finish() { emit(stream_.finish()); }

 private:
  void emit(std::string_view text) {
    reply_.text += text;
    if (!text.empty() && options_.on_text) options_.on_text(text);
  }

  const Tokenizer& tokenizer_;
  const GenerateOptions& options_;
  Reply& reply_;
  ReplyStream stream_;
  bool drop_space_;
};

}  // namespace

void check_prompt_size(size_t tokens, int context_size, bool has_encoder) {
  if (tokens == 0) fail("the prompt has no tokens, so there is nothing to continue");
  if (has_encoder && tokens > size_t(context_size)) {
    fail("the prompt has {} tokens, over the context of {}; raise -c, or shorten the prompt",
         tokens, context_size);
  }
  if (!has_encoder && tokens >= size_t(context_size)) {
    fail(
        "the prompt has {} tokens, and the context of {} must also hold a reply; raise -c, or "
        "shorten the prompt",
        tokens, context_size);
  }
}

Reply generate(Context& context, Sequence& sequence, const Tokenizer& tokenizer,
               std::span<const Token> prompt, const GenerateOptions& options) {
  const RecordedModel& model = context.model();
  check_prompt_size(prompt.size(), context.context_size(), model.has_encoder());
  Reply reply{.prompt_tokens = int(prompt.size())};
  ReplyWriter writer(tokenizer, options, reply);
  Sampler sampler(options.sampler);

  // The last token is always computed, since its logits were not kept.
  const auto held = sequence.tokens();
  const auto shared = std::mismatch(prompt.begin(), prompt.end() - 1, held.begin(), held.end());
  sequence.rewind(model.has_encoder() ? 0 : int(shared.first - prompt.begin()));
  reply.cached_tokens = sequence.size();

  Clock::time_point start = Clock::now();
  if (model.has_encoder()) {
    const Feed source{&sequence, std::exchange(prompt, {&model.decoder_start, 1}), 0};
    if (!context.decode({&source, 1}, {}, {Role::encoder, options.cancel})) return reply;
  }
  const DecodeOptions decoding{.cancel = options.cancel};
  if (const int early = int(prompt.size()) - sequence.size() - kRewrittenTokens;
      options.keeps_checkpoint && early > 0 && sequence.pages().forgets()) {
    const Feed most{.sequence = &sequence,
                    .tokens = prompt.subspan(sequence.size(), early),
                    .wanted = 0,
                    .to_follow = kRewrittenTokens};
    if (!context.decode({&most, 1}, {}, decoding)) return reply;
  }
  if (options.keeps_checkpoint) sequence.save_checkpoint();

  Feed feed{&sequence, prompt.subspan(sequence.size() - sequence.prefix_size)};
  Token next = 0;
  const ResultSink sample = [&](size_t /*feed*/, std::span<const float> logits) {
    next = sampler.sample(logits, sequence.tokens().subspan(sequence.prefix_size));
  };
  std::optional<Finish> finish;
  while (!finish) {
    if (options.max_tokens == int(reply.tokens.size())) {
      finish = Finish::max_tokens;
    } else if (prompt.size() + reply.tokens.size() == size_t(context.context_size())) {
      finish = Finish::context_full;
    } else if (!context.decode({&feed, 1}, sample, decoding)) {
      finish = Finish::cancelled;
    } else {
      if (reply.tokens.empty()) {
        reply.prompt_seconds = seconds_since(std::exchange(start, Clock::now()));
      }
      reply.reply_seconds = seconds_since(start);
      finish = writer.add(next);
      feed.tokens = std::span(reply.tokens).last(1);
    }
  }
  writer.finish();
  reply.finish = *finish;
  return reply;
}

}  // namespace puna
