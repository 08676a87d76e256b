#include "quantize/perplexity.h"

#include <numeric>

#include "base/error.h"
#include "base/portable_math.h"
#include "text/sampling/logprobs.h"

namespace puna {
namespace {

struct RowScore {
  double surprise = 0;
  double base_surprise = 0;
  double divergence = 0;
  bool has_same_top = false;
};

RowScore score_row(std::span<const float> own, std::span<const float> base, Token next) {
  const ScoredToken score = score_token(own, next, 1);
  RowScore row{-score.logprob};
  if (base.empty()) return row;
  const ScoredToken other = score_token(base, next, 1);
  row.base_surprise = -other.logprob;
  row.has_same_top = score.likeliest[0].token == other.likeliest[0].token;
  row.divergence = kl_divergence(own, base);
  return row;
}

size_t scored_count(size_t chunk_size) { return chunk_size - 1 - chunk_size / 2; }

}  // namespace

std::vector<float> scoring_logits(Context& context, std::span<const Token> chunk) {
  Sequence sequence = context.new_sequence();
  const Feed feed{.sequence = &sequence,
                  .tokens = chunk.first(chunk.size() - 1),
                  .wanted = int(scored_count(chunk.size())),
                  .to_follow = 1};
  std::vector<float> logits;
  logits.reserve(size_t(feed.wanted) * context.plan().result_width());
  context.decode({&feed, 1}, [&](size_t /*feed*/, std::span<const float> row) {
    logits.insert(logits.end(), row.begin(), row.end());
  });
  return logits;
}

double mean_divergence(std::span<const float> own, std::span<const float> base, size_t rows,
                       ThreadPool& threads) {
  const size_t width = own.size() / rows;
  std::vector<double> each(rows);
  threads.run(int(rows), [&](int i, int /*thread*/) {
    each[i] = kl_divergence(own.subspan(i * width, width), base.subspan(i * width, width));
  });
  return std::accumulate(each.begin(), each.end(), 0.0) / double(rows);
}

Quality measure_quality(Context& context, const Chunks& chunks,
                        const std::function<std::vector<float>(size_t)>& base,
                        const Progress& progress) {
  const portable::FloatMode float_mode;
  const size_t width = context.plan().result_width();
  Quality sums;
  for (size_t index = 0; index < chunks.size(); ++index) {
    const std::vector<float> own = scoring_logits(context, chunks[index]);
    const std::vector<float> other = base ? base(index) : std::vector<float>();
    if (base && other.size() != own.size()) fail("the base model has a vocabulary of another size");
    std::vector<RowScore> rows(own.size() / width);
    const std::span<const Token> next = std::span(chunks[index]).last(rows.size());
    context.pool().run(int(rows.size()), [&](int i, int /*thread*/) {
      if (size_t(next[i]) >= width)
        fail("token id {} is outside the model's vocabulary of {}", next[i], width);
      rows[i] =
          score_row({&own[i * width], width},
                    base ? std::span(&other[i * width], width) : std::span<const float>(), next[i]);
    });
    for (const RowScore& row : rows) {
      ++sums.tokens;
      sums.perplexity += row.surprise;
      sums.base_perplexity += row.base_surprise;
      sums.mean_kld += row.divergence;
      sums.same_top += row.has_same_top ? 1 : 0;
    }
    progress.advance("Measuring", double(index + 1) / double(chunks.size()));
  }
  const auto count = double(sums.tokens);
  return {sums.tokens, portable::exp(sums.perplexity / count),
          portable::exp(sums.base_perplexity / count), std::max(0.0, sums.mean_kld / count),
          sums.same_top / count};
}

}  // namespace puna
