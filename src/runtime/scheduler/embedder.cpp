#include "runtime/scheduler/embedder.h"

#include <algorithm>
#include <functional>

#include "base/error.h"
#include "text/tokenizer/normalizer.h"

namespace puna {
namespace {

struct TextSpan {
  ptrdiff_t start;
  ptrdiff_t size;
};

// Where a text's own tokens are in `ids`. `frame` is what the same encoding gives for no text.
TextSpan span_within(std::span<const Token> ids, std::span<const Token> frame) {
  const ptrdiff_t start = std::ranges::mismatch(ids, frame).in1 - ids.begin();
  ids = ids.subspan(start);
  frame = frame.subspan(start);
  const auto closing = std::mismatch(ids.rbegin(), ids.rend(), frame.rbegin(), frame.rend());
  return {start, ids.rend() - closing.first};
}

// Removes from each span up to the number of tokens that is given with it.
void cut_spans(CutText& cut, std::initializer_list<std::pair<TextSpan, ptrdiff_t>> counts,
               bool keeps_end) {
  const TokenPair whole = std::exchange(cut.text, {});
  std::vector<bool> is_cut(whole.ids.size());
  for (const auto& [span, most] : counts) {
    const ptrdiff_t count = std::min(most, span.size);
    std::fill_n(is_cut.begin() + span.start + (keeps_end ? 0 : span.size - count), count, true);
  }
  for (size_t i = 0; i < whole.ids.size(); ++i) {
    if (is_cut[i]) continue;
    cut.text.ids.push_back(whole.ids[i]);
    if (!whole.types.empty()) cut.text.types.push_back(whole.types[i]);
  }
  cut.tokens_cut = whole.ids.size() - cut.text.ids.size();
}

}  // namespace

Embedder::Embedder(const Context& context, const Tokenizer& tokenizer,
                   const std::optional<std::string>& prompt)
    : context_(context),
      tokenizer_(tokenizer),
      prompt_(cased_prompt(prompt.value_or(context.model().recipe.usual_prompt))) {
  const EmbeddingRecipe& recipe = context.model().recipe;
  if (!recipe.refusal.empty()) fail("{}", recipe.refusal);
  prompt_has_control_ = tokenizer.encode(prompt_, {.special = true}) != tokenizer.encode(prompt_);
  if (!recipe.pools_prompt && !prompt_.empty()) {
    const std::vector<Token> alone = tokens_of("");
    unpooled_tokens_ =
        int(alone.size()) - int(!alone.empty() && tokenizer.is_control(alone.back()));
  }
}

std::string Embedder::cased(std::string text) const {
  if (!context_.model().recipe.lowercases) return text;
  const NormalizerStep lowercase{NormalizerStep::Kind::lowercase, {}, {}};
  Passage passage{std::move(text), {}};
  normalize({&lowercase, 1}, passage);
  return std::move(passage.bytes);
}

// The prompt's control tokens keep their case.
std::string Embedder::cased_prompt(std::string_view prompt) const {
  std::string result;
  for (const Token token : tokenizer_.encode(prompt, {.add_ends = false, .special = true})) {
    const std::string_view piece = tokenizer_.piece(token);
    const size_t at = prompt.find(piece);
    if (!tokenizer_.is_control(token) || at == std::string_view::npos) continue;
    (result += cased(std::string(prompt.substr(0, at)))) += piece;
    prompt.remove_prefix(at + piece.size());
  }
  return result + cased(std::string(prompt));
}

// The prompt may spell control tokens, and the text may not.
std::vector<Token> Embedder::tokens_of(std::string_view text) const {
  const std::string whole = prompt_ + cased(std::string(text));
  std::vector<Token> tokens = tokenizer_.encode(whole);
  if (!prompt_has_control_) return tokens;
  const std::vector<Token> plain = tokenizer_.encode(whole, {.add_ends = false});
  const auto [first, last] =
      std::default_searcher(plain.begin(), plain.end())(tokens.begin(), tokens.end());
  const std::vector<Token> marked =
      tokenizer_.encode_chat({whole, {{prompt_.size(), whole.size()}}});
  tokens.insert(tokens.erase(first, last), marked.begin(), marked.end());
  return tokens;
}

TokenPair Embedder::checked(TokenPair text) const {
  const int limit = context_.context_size();
  if (text.ids.size() > size_t(limit)) {
    fail("{} tokens are over the limit of {}; split the text{}", text.ids.size(), limit,
         limit == context_.model().position_limit ? "" : ", or raise -c");
  }
  context_.check_tokens(text.ids);
  return text;
}

TokenPair Embedder::encode(std::string_view text) const { return checked({tokens_of(text), {}}); }

TokenPair Embedder::pair_of(std::string_view query, std::string_view document) const {
  return tokenizer_.encode_pair(prompt_ + cased(std::string(query)), cased(std::string(document)));
}

TokenPair Embedder::encode(std::string_view query, std::string_view document) const {
  return checked(pair_of(query, document));
}

ptrdiff_t Embedder::excess_of(const TokenPair& text, const Truncation& truncation) const {
  const int limit =
      std::min(context_.context_size(), truncation.limit > 0 ? truncation.limit : INT32_MAX);
  return std::max<ptrdiff_t>(0, std::ssize(text.ids) - limit);
}

CutText Embedder::cut(std::vector<Token> ids, const Truncation& truncation) const {
  CutText result{{std::move(ids), {}}};
  const TextSpan span = span_within(result.text.ids, tokens_of(""));
  cut_spans(result, {{span, excess_of(result.text, truncation)}}, truncation.keeps_end);
  result.text = checked(std::move(result.text));
  return result;
}

CutText Embedder::cut(std::string_view text, const Truncation& truncation) const {
  return cut(tokens_of(text), truncation);
}

CutText Embedder::cut(std::string_view query, std::string_view document,
                      const Truncation& truncation) const {
  CutText result{pair_of(query, document)};
  if (excess_of(result.text, truncation) > 0 || truncation.document_limit > 0) {
    const TextSpan first = span_within(result.text.ids, pair_of("", document).ids);
    const TextSpan second = span_within(result.text.ids, pair_of(query, "").ids);
    const ptrdiff_t room =
        std::max<ptrdiff_t>(0, first.size + second.size - excess_of(result.text, truncation));
    const ptrdiff_t wanted = std::min<ptrdiff_t>(
        second.size, truncation.document_limit > 0 ? truncation.document_limit : INT32_MAX);
    // As tokenizers' "longest_first": the shorter text keeps up to half of the room.
    const ptrdiff_t kept_first =
        std::min(first.size, first.size <= wanted ? std::max(room / 2, room - wanted)
                                                  : room - std::min(wanted, room / 2));
    const ptrdiff_t kept_second = std::min(wanted, room - kept_first);
    cut_spans(result, {{first, first.size - kept_first}, {second, second.size - kept_second}},
              truncation.keeps_end);
  }
  result.text = checked(std::move(result.text));
  return result;
}

Generation Embedder::request(std::vector<TokenPair> texts) const {
  Generation request{.unpooled_tokens = unpooled_tokens_};
  for (auto& [ids, types] : texts) {
    request.prompts.push_back(std::move(ids));
    request.token_types.push_back(std::move(types));
  }
  return request;
}

}  // namespace puna
