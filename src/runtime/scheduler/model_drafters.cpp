#include "runtime/scheduler/model_drafters.h"

#include <cmath>

#include "base/error.h"
#include "runtime/speculation/grammar_guide.h"

namespace puna {
namespace {

// A model that is further behind the text than this catches up over several steps.
constexpr size_t kMostTokensAtOnce = 256;
constexpr int kConfidenceSteps = 5;

// Samples as the reply will, with the same random numbers, so that the two mostly agree.
class DraftSampler {
 public:
  explicit DraftSampler(const Job& job)
      : tokenizer_(job.tokenizer()), prompt_size_(job.prompt_size()), sampler_(settings_of(job)) {}

  std::optional<DraftToken> propose(std::span<const float> logits, const DraftText& draft) {
    if (!std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); }))
      return std::nullopt;
    const auto piece = [&](Token id) { return tokenizer_.piece(id); };
    const Token token =
        sampler_.sample(logits, {draft.tokens, prompt_size_, piece},
                        draft.guide != nullptr ? draft.guide->mask() : std::span<const uint32_t>());
    if (std::ranges::count(tokenizer_.end_tokens(), token) > 0)
      return std::nullopt;  // an end token needs no verifying row
    const double confidence = std::exp(score_token(logits, token, 0).logprob);
    return DraftToken{token, int(confidence * kConfidenceSteps), 0.3 + 0.65 * confidence};
  }

 private:
  // A caller's own step may keep state, so it sees only the real tokens.
  static SamplerSettings settings_of(const Job& job) {
    SamplerSettings settings = job.request().options.sampler;
    settings.seed += job.choice();
    std::erase_if(settings.order, [](const SamplerStep& step) {
      return std::holds_alternative<CustomSampler>(step);
    });
    return settings;
  }

  const Tokenizer& tokenizer_;
  size_t prompt_size_;
  Sampler sampler_;
};

size_t common_size(const Sequence& sequence, std::span<const Token> tokens) {
  return std::ranges::mismatch(sequence.tokens(), tokens).in2 - tokens.begin();
}

class MtpDrafter final : public Drafter {
 public:
  MtpDrafter(Context& context, Job& job) : context_(context), job_(job), sampler_(job) {}

  bool is_costly() const override { return true; }

  // Each token needs the state that the one before it left, whoever drafted that.
  std::optional<DraftToken> propose(const DraftText& draft) override {
    if (verified_ != draft.verified().size()) {
      verified_ = draft.verified().size();
      state_ = context_.mtp_state(*job_.sequence);
      done_ = 0;
    }
    std::span<const float> result;
    for (; done_ <= draft.drafted; ++done_) {
      result = context_.run_mtp_head(*job_.sequence, draft.tokens.subspan(verified_ - 1, done_ + 1),
                                     state_);
      if (result.empty()) return std::nullopt;
      std::ranges::copy(result.last(state_.size()), state_.begin());
    }
    return sampler_.propose(result.first(result.size() - state_.size()), draft);
  }

 private:
  Context& context_;
  Job& job_;
  DraftSampler sampler_;
  size_t verified_ = 0;
  int done_ = 0;  // how many tokens the head has run on, from the last verified one
  std::vector<float> state_;
};

}  // namespace

class DraftModel::ReplyDrafter final : public Drafter {
 public:
  ReplyDrafter(DraftModel& model, const Job& job)
      : model_(model),
        context_(model.context_),
        root_(job.root),
        sampler_(job),
        sequence_(std::move(model.last_)) {
    if (!sequence_ || model.last_root_ != root_)
      sequence_ = std::make_unique<Sequence>(context_.new_sequence());
  }
  ReplyDrafter(const ReplyDrafter&) = delete;
  ReplyDrafter& operator=(const ReplyDrafter&) = delete;
  ~ReplyDrafter() override {
    model_.last_ = std::move(before_draft_ ? before_draft_ : sequence_);
    model_.last_root_ = root_;
  }

  bool is_costly() const override { return true; }

  std::optional<DraftToken> propose(const DraftText& draft) override {
    if (std::ssize(draft.tokens) > context_.context_size()) return std::nullopt;
    const size_t common = common_size(*sequence_, draft.tokens.first(draft.tokens.size() - 1));
    if (common < size_t(sequence_->size()) && before_draft_) *sequence_ = *before_draft_;
    sequence_->rewind(int(std::min(common, common_size(*sequence_, draft.tokens))));
    // Recurrent state cannot go back, so it is kept from before the draft tokens.
    if (context_.plan().state_stream >= 0 && draft.drafted > 0 &&
        size_t(sequence_->size()) <= draft.verified().size()) {
      if (!compute(draft.verified())) return std::nullopt;
      before_draft_ = std::make_unique<Sequence>(*sequence_);
    }
    return compute(draft.tokens) ? sampler_.propose(logits_, draft) : std::nullopt;
  }

 private:
  // Feeds the draft model. Returns false if it has not caught up with `tokens`.
  bool compute(std::span<const Token> tokens) {
    const std::span<const Token> rest = tokens.subspan(sequence_->size());
    if (rest.empty()) return true;
    const int vocabulary = context_.plan().entries.at(Role::main).vocabulary;
    if (std::ranges::max(rest) >= vocabulary) return false;  // a spare row of the larger model
    const Feed feed{sequence_.get(), rest.first(std::min(rest.size(), kMostTokensAtOnce))};
    if (context_.bytes_held_after({&feed, 1}, Role::main) > context_.pages().limit()) return false;
    context_.decode({&feed, 1}, [&](size_t /*feed*/, std::span<const float> row) {
      logits_.assign(row.begin(), row.end());
    });
    return feed.tokens.size() == rest.size();
  }

  DraftModel& model_;
  Context& context_;
  Digest root_;
  DraftSampler sampler_;
  std::unique_ptr<Sequence> sequence_;
  std::unique_ptr<Sequence> before_draft_;
  std::vector<float> logits_;
};

void check_draft_vocabulary(const Tokenizer& own, const Tokenizer& of_draft_model) {
  for (Token id = 0; id < std::max(own.size(), of_draft_model.size()); ++id) {
    const std::string_view one = own.piece(id);
    const std::string_view other = of_draft_model.piece(id);
    // Models of one family pad their vocabularies differently, and give spare ids different uses.
    const bool is_spare =
        id >= own.size() || id >= of_draft_model.size()
            ? id > 0.98 * std::max(own.size(), of_draft_model.size())
            : one.empty() || other.empty() || (own.is_control(id) && of_draft_model.is_control(id));
    if (one == other || is_spare) continue;
    fail(
        "it has another vocabulary than the model: token {} is {} there, not {}; draft with a "
        "smaller model of the same family",
        id, quote(other), quote(one));
  }
}

DraftModel::DraftModel(const RecordedModel& model, const ContextOptions& options,
                       ThreadPool& threads)
    : context_(model, options, &threads) {}

std::unique_ptr<Drafter> DraftModel::drafter_for(const Job& job) {
  return std::make_unique<ReplyDrafter>(*this, job);
}

std::unique_ptr<Drafter> make_mtp_drafter(Context& context, Job& job) {
  return std::make_unique<MtpDrafter>(context, job);
}

}  // namespace puna
