#include "runtime/scheduler/embedder.h"

#include <algorithm>
#include <functional>

#include "base/error.h"
#include "text/tokenizer/normalizer.h"

namespace puna {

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

TokenPair Embedder::encode_start(std::string_view text, int limit) const {
  limit = std::min(context_.context_size(), limit > 0 ? limit : INT32_MAX);
  std::vector<Token> ids = tokens_of(text);
  const std::vector<Token> frame = tokenizer_.encode("");
  const auto closing = std::mismatch(frame.rbegin(), frame.rend(), ids.rbegin(), ids.rend());
  const auto end = closing.second.base();
  const ptrdiff_t excess = std::ssize(ids) - limit;
  ids.erase(end - std::clamp<ptrdiff_t>(excess, 0, end - ids.begin()), end);
  return checked({std::move(ids), {}});
}

TokenPair Embedder::encode(std::string_view query, std::string_view document) const {
  return checked(
      tokenizer_.encode_pair(prompt_ + cased(std::string(query)), cased(std::string(document))));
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
