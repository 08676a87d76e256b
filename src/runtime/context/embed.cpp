#include "runtime/context/embed.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "base/error.h"
#include "base/numbers.h"
#include "base/portable_math.h"
#include "text/tokenizer/normalizer.h"

namespace puna {
namespace {

// Short texts leave most of their pages empty, so a batch may hold this many cells for each token.
constexpr int kCellsPerToken = 4;

// One pooling of a text's rows, which come in order. No rows give zeros.
class RowPool {
 public:
  RowPool(Pooling kind, size_t width) : kind_(kind), held_(width) {}

  void add(int position, std::span<const float> row) {
    const double weight = kind_ == Pooling::weighted_mean ? position + 1 : 1;
    if (kind_ == Pooling::last ||
        (total_ == 0 && (kind_ == Pooling::cls || kind_ == Pooling::max))) {
      std::ranges::copy(row, held_.begin());
    } else if (kind_ == Pooling::max) {
      for (size_t i = 0; i < row.size(); ++i) {
        if (row[i] > held_[i] || std::isnan(row[i])) held_[i] = row[i];
      }
    } else if (kind_ != Pooling::cls) {
      for (size_t i = 0; i < row.size(); ++i) held_[i] += weight * row[i];
    }
    total_ += weight;
  }

  void append_to(std::vector<float>& out) const {
    const double divisor = kind_ == Pooling::mean_sqrt_length ? std::sqrt(total_)
                           : kind_ == Pooling::mean || kind_ == Pooling::weighted_mean ? total_
                                                                                       : 1;
    for (const double value : held_) out.push_back(float(value / std::max(divisor, 1.0)));
  }

 private:
  Pooling kind_;
  std::vector<double> held_;
  double total_ = 0;
};

}  // namespace

void scale_to_unit_length(std::span<float> row) {
  double squares = 0;
  for (const double value : row) squares += value * value;
  const double length = std::max(std::sqrt(squares), 1e-12);
  for (float& value : row) value = float(value / length);
}

std::vector<Pooling> poolings_of(const Context& context, const EmbeddingRecipe& recipe) {
  if (!recipe.refusal.empty()) fail("{}", recipe.refusal);
  if (!recipe.ranks()) return recipe.poolings;
  return {context.plan().entries.at(Role::main).is_bidirectional ? Pooling::cls : Pooling::last};
}

std::vector<float> pool_text(Context& context, std::span<const std::span<const float>> rows,
                             std::span<const float> adapter_scales) {
  const portable::FloatMode float_mode;
  std::vector<float> pooled;
  for (const Pooling kind : poolings_of(context, context.model().recipe)) {
    RowPool pool(kind, context.plan().result_width());
    for (size_t i = 0; i < rows.size(); ++i) pool.add(int(i), rows[i]);
    pool.append_to(pooled);
  }
  if (!context.plan().entries.contains(Role::head)) return pooled;
  const Sequence sequence = context.new_sequence(adapter_scales);
  const std::span<const float> result = context.run_head(pooled, {&sequence, 1});
  return {result.begin(), result.end()};
}

Embedder::Embedder(Context& context, const EmbeddingRecipe& recipe, const Tokenizer& tokenizer,
                   const EmbedOptions& options)
    : context_(context),
      recipe_(recipe),
      tokenizer_(tokenizer),
      prompt_(cased_prompt(options.prompt.value_or(recipe.usual_prompt))),
      normalises_(options.normalise.value_or(recipe.normalises)),
      poolings_(poolings_of(context, recipe)) {
  prompt_has_control_ = tokenizer.encode(prompt_, {.special = true}) != tokenizer.encode(prompt_);
  if (!recipe.pools_prompt && !prompt_.empty()) {
    const std::vector<Token> alone = tokens_of("");
    unpooled_ = int(alone.size()) - int(!alone.empty() && tokenizer.is_control(alone.back()));
  }
}

std::string Embedder::cased(std::string text) const {
  if (!recipe_.lowercases) return text;
  const NormalizerStep lowercase{NormalizerStep::Kind::lowercase, {}, {}};
  Passage passage{std::move(text), {}};
  normalize({&lowercase, 1}, passage);
  return std::move(passage.bytes);
}

// Its control tokens keep their case.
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
  const int vocabulary = context_.plan().entries.at(Role::main).vocabulary;
  for (const Token token : text.ids) {
    if (token < 0 || token >= vocabulary) {
      fail("token id {} is outside the model's vocabulary of {}", token, vocabulary);
    }
  }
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

// How many of the first texts fill a step, within the memory for the cache.
size_t Embedder::batch_size(std::span<const TokenPair> texts) const {
  const Footprint& needs = context_.footprint();
  int64_t tokens = 0;
  int64_t cells = 0;
  uint64_t bytes = 0;
  for (size_t count = 0; count < texts.size(); ++count) {
    const int64_t size = std::max<int64_t>(1, std::ssize(texts[count].ids));
    tokens += size;
    cells += round_up<int64_t>(size, kPageCells);
    bytes += needs.cache(size);
    if (count > 0 &&
        (tokens > needs.batch_size || cells > int64_t{kCellsPerToken} * needs.batch_size ||
         bytes > context_.budget().cache)) {
      return count;
    }
  }
  return texts.size();
}

std::vector<float> Embedder::pool(std::span<const TokenPair> texts, std::span<Sequence> sequences) {
  std::vector<Feed> feeds;
  std::vector<int> positions;
  std::vector<RowPool> pools;
  for (const auto& [ids, types] : texts) {
    const int size = int(ids.size());
    const int pooled = std::max(0, size - unpooled_);
    const int wanted = poolings_ == std::vector{Pooling::last} ? std::min(pooled, 1) : pooled;
    feeds.push_back({&sequences[feeds.size()], ids, wanted, types});
    positions.push_back(size - wanted);
    for (const Pooling kind : poolings_) pools.emplace_back(kind, context_.plan().result_width());
  }
  context_.decode(feeds, [&](size_t text, std::span<const float> row) {
    for (size_t i = 0; i < poolings_.size(); ++i) {
      pools[text * poolings_.size() + i].add(positions[text], row);
    }
    ++positions[text];
  });
  std::vector<float> rows;
  for (const RowPool& one : pools) one.append_to(rows);
  return rows;
}

void Embedder::embed(std::span<const TokenPair> texts, const ResultSink& sink,
                     std::span<const std::vector<float>> adapter_scales) {
  const portable::FloatMode float_mode;
  for (size_t done = 0; done < texts.size();) {
    const size_t count = batch_size(texts.subspan(done));
    std::vector<Sequence> sequences;
    for (size_t i = done; i < done + count; ++i) {
      sequences.push_back(adapter_scales.empty() ? context_.new_sequence()
                                                 : context_.new_sequence(adapter_scales[i]));
    }
    std::vector<float> rows = pool(texts.subspan(done, count), sequences);
    if (context_.plan().entries.contains(Role::head)) {
      const std::span<const float> results = context_.run_head(rows, sequences);
      rows.assign(results.begin(), results.end());
    }
    const size_t width = rows.size() / count;
    for (size_t i = 0; i < count; ++i) {
      const std::span<float> row = std::span(rows).subspan(i * width, width);
      if (normalises_) scale_to_unit_length(row);
      sink(done++, row);
    }
  }
}

}  // namespace puna
