#include "runtime/scheduler/prefix_sharing.h"

#include <algorithm>

#include "runtime/context/fingerprint.h"

namespace puna {
namespace {

// Fewer tokens than this are quicker to compute again than to wait for.
constexpr int kWorthWaiting = 16;
// A template may write the end of a prompt differently once the reply is history, as Qwen's does
// with its opening <think>. A snapshot this far back comes before that.
constexpr int kRewrittenTokens = 8;
// A recurrent state takes as much memory as thousands of cells, so snapshots stand apart.
constexpr int kFirstSnapshotAfter = 64;
constexpr int kLeastSnapshotSpacing = 256;
constexpr int kMostSpacedSnapshots = 8;

// An adapter at a scale of 0 changes no bit, and so no key.
Digest with_adapters(Digest model, const Plan& plan, std::span<const float> scales) {
  for (size_t i = 0; i < scales.size(); ++i) {
    if (scales[i] == 0) continue;
    model = digest_of(scales.subspan(i, 1), digest_of<uint64_t>(plan.adapters[i].digest, model));
  }
  return model;
}

// In an encoder each token depends on all others, and pooling needs every token's result.
bool has_prefixes(const RecordedModel& model) { return !model.has_encoder() && !model.embeds(); }

}  // namespace

void SharingOptions::add_fingerprint(const Checkpoint& checkpoint, Context& context) {
  if (disk != nullptr && has_prefixes(context.model()))
    fingerprint = puna::fingerprint(checkpoint, context);
}

PrefixSharing::PrefixSharing(Context& context, const Tokenizer& tokenizer,
                             const SharingOptions& options)
    : context_(context),
      tokenizer_(tokenizer),
      options_(options),
      is_recurrent_(context.plan().state_stream >= 0),
      cache_(context.pages(), options.disk) {
  if (!has_prefixes(context.model())) options_.is_on = false;
}

std::optional<PrefixSharing::Start> PrefixSharing::find_start(Job& job, std::list<Job>& running) {
  const std::string_view variant = context_.plan().is_long(job.tokens().size()) ? "long" : "";
  const GenerateOptions& request = job.request().options;
  const Digest model = with_adapters(options_.fingerprint, context_.plan(), request.adapter_scales);
  job.root = digest_of(variant, digest_of(request.owner, model));
  longest_ = std::max(longest_, int(job.tokens().size()));
  Start start{Prefix(job.root, job.tokens().first(options_.is_on ? job.reusable() : 0)), {}};
  start.match = cache_.match(start.prefix);
  const std::span<const Token> wanted = start.prefix.tokens();
  for (Job& other : running) {
    if (other.root != job.root) continue;
    const auto common = int(std::ranges::mismatch(wanted, other.tokens()).in1 - wanted.begin());
    const int computed = other.sequence->size();
    if (computed < common && common - start.match.cells >= kWorthWaiting) {
      std::shared_ptr<void>& snapshot = other.snapshots[common];
      if (!snapshot) snapshot = std::make_shared<char>();
      job.awaited_snapshot = snapshot;
      return std::nullopt;
    }
    if (std::min(common, computed) > std::max(start.match.cells, other.cached_size) &&
        (!is_recurrent_ || computed <= common)) {
      keep_all(other);
      start.match = cache_.match(start.prefix);
    }
  }
  return start;
}

// Attention can go on from any cell, but recurrent state only from where it was kept. Later prompts
// are likely to diverge from this one where an earlier one did, and at the borders of messages.
void PrefixSharing::plan_snapshots(Job& job, const Start& start) const {
  if (!options_.is_on || !is_recurrent_ || job.has_replied()) return;
  const int size = int(job.tokens().size());
  const int spacing = std::max(kLeastSnapshotSpacing, size / kMostSpacedSnapshots);
  int last = start.match.cells;
  if (start.match.attended >= last + kWorthWaiting) job.snapshots.try_emplace(start.match.attended);
  bool has_border = false;
  for (int at = last + 1; at + kRewrittenTokens + kWorthWaiting <= size; ++at) {
    const bool is_border = tokenizer_.is_control(job.tokens()[at - 1]) &&
                           (has_border ? at - last >= spacing : at >= kFirstSnapshotAfter);
    if (is_border || at - last >= 2 * spacing) job.snapshots.try_emplace(last = at);
    has_border = has_border || is_border;
  }
  for (const int at : {size - kRewrittenTokens, size}) job.snapshots.try_emplace(at);
}

void PrefixSharing::keep_progress(Job& job) {
  const int size = job.sequence->size();
  if (job.snapshots.contains(size)) {
    keep(job, true);
  } else if (size / kPageCells > job.cached_size / kPageCells) {
    keep(job, false);
  }
  job.snapshots.erase(job.snapshots.begin(), job.snapshots.upper_bound(size));
}

void PrefixSharing::keep(Job& job, bool to_end) {
  if (!options_.is_on || !job.sequence) return;
  const int size = job.sequence->size();
  cache_.add(job.root, *job.sequence, to_end);
  job.cached_size = to_end ? size : size / kPageCells * kPageCells;
  longest_ = std::max(longest_, size);
}

void PrefixSharing::trim() {
  const PagePool& pool = context_.pages();
  const uint64_t most = options_.kept_bytes + context_.footprint().cache(longest_);
  cache_.evict_until([&] { return pool.held_bytes() - pool.busy_bytes() <= most; });
}

}  // namespace puna
