#include "runtime/scheduler/speculator.h"

#include <cmath>
#include <numeric>

#include "runtime/speculation/ngram_drafter.h"
#include "runtime/speculation/table_drafter.h"

namespace puna {
namespace {

constexpr int kLearnedTokens = 4;    // the likeliest of each row of logits
constexpr double kSharpening = 1.3;  // of their probabilities, since samplers favour the likeliest
constexpr float kRejectedWeight = 0.5F;  // of a row that follows a wrong draft token
// Learning may take this share of the steps' time, and save up this much. On a fast GPU with many
// replies it then passes over some rows.
constexpr double kLearningShare = 0.01;
constexpr double kMostLearningSeconds = 0.05;

}  // namespace

Speculator::Speculator(Context& context, const DraftOptions& options, const SharingOptions& sharing)
    : context_(context),
      options_(options),
      shares_tables_(sharing.is_on),
      tables_(context.budget().continuations, context.plan().entries.at(Role::main).vocabulary,
              sharing.disk),
      learning_seconds_(kMostLearningSeconds) {
  if (options.model != nullptr) model_.emplace(*options.model, options.context, context.pool());
}

const std::shared_ptr<StoredTable>& Speculator::table_of(Job& job) {
  const bool is_shared = shares_tables_ && job.request().options.reuses_prefixes;
  if (!job.continuations)
    job.continuations = tables_.open(is_shared ? std::optional(job.root) : std::nullopt);
  return job.continuations;
}

void Speculator::learn(Job& job, std::span<const Token> context, std::span<const float> logits,
                       bool is_rejected) {
  if (options_.most == 0 || learning_seconds_ <= 0) return;
  const Clock::time_point began = Clock::now();
  const std::vector<Candidate> likeliest = likeliest_tokens(logits, kLearnedTokens);
  if (likeliest.empty() || !std::isfinite(likeliest[0].logit)) return;
  std::vector<Continuation> next;
  float total = 0;
  for (const Candidate& one : likeliest) {
    next.push_back({one.token, float(std::exp(kSharpening * (one.logit - likeliest[0].logit)))});
    total += next.back().probability;
  }
  for (Continuation& one : next) one.probability /= total;
  learning_seconds_ -= seconds_since(began);
  const std::lock_guard lock(learning_mutex_);
  tables_.learn(*table_of(job), context, next, is_rejected ? kRejectedWeight : 1);
}

void Speculator::record_step(int replies, int rows, double seconds) {
  costs_.record(replies, rows, seconds);
  learning_seconds_ = std::min(learning_seconds_ + kLearningShare * seconds, kMostLearningSeconds);
  tables_.save_if_due();
}

std::unique_ptr<DrafterEnsemble> Speculator::drafters_for(Job& job) {
  const SamplerSettings& sampler = job.request().options.sampler;
  const std::shared_ptr<StoredTable>& stored = table_of(job);
  std::vector<std::unique_ptr<Drafter>> drafters;
  drafters.push_back(std::make_unique<NgramDrafter>(job.tokenizer()));
  drafters.push_back(std::make_unique<TableDrafter>(
      std::shared_ptr<const ContinuationTable>(stored, &stored->table),
      sampler.top_k == 1 ? 0 : sampler.temperature, sampler.seed + job.choice()));
  drafters.push_back(std::make_unique<ForcedDrafter>());
  if (context_.plan().entries.contains(Role::draft))
    drafters.push_back(make_mtp_drafter(context_, job));
  if (model_) drafters.push_back(model_->drafter_for(job));
  const ReplyRules* rules = job.request().options.rules.get();
  return std::make_unique<DrafterEnsemble>(
      std::move(drafters), rules != nullptr ? rules->matcher : std::nullopt,
      job.prompt_size() + (context_.model().has_encoder() ? 1 : 0));
}

int Speculator::room_after(const Job& job) const {
  if (!job.snapshots.empty()) return 0;  // another job waits for the state at a snapshot
  const int size = int(job.tokens().size());
  const int long_after = context_.plan().long_after;
  return std::min(job.to_generate(), size <= long_after ? long_after - size : INT32_MAX);
}

std::vector<std::span<const Token>> Speculator::draft(std::span<Job* const> jobs) {
  std::vector<std::span<const Token>> feeds;
  for (const Job* job : jobs) feeds.push_back(job->tokens().last(1));
  const auto replies = int(jobs.size());
  const int most_rows = std::min(kWidestDraftStep, context_.footprint().batch_size);
  if (options_.most == 0 || replies >= most_rows) return feeds;

  std::vector<std::vector<double>> chances;
  double spent = 0;
  for (Job* job : jobs) {
    if (!job->drafters) job->drafters = drafters_for(*job);
    const int most = std::min({options_.most, most_rows - replies, room_after(*job)});
    spent += job->drafters->draft(job->tokens(), {options_.least, most, replies}, costs_);
    // A tokenizer or a draft model may have ids that the model lacks.
    const std::span<const Token> drafted = job->drafters->last_token_and_draft().subspan(1);
    const auto is_known = [&](Token id) {
      return id < context_.plan().entries.at(Role::main).vocabulary;
    };
    chances.emplace_back(job->drafters->chances())
        .resize(std::ranges::find_if_not(drafted, is_known) - drafted.begin());
  }
  const std::vector<int> lengths = choose_lengths(chances, costs_, spent, most_rows);
  int spare_rows = most_rows - std::accumulate(lengths.begin(), lengths.end(), replies);
  for (int i = 0; i < replies; ++i) {
    const int added =
        std::clamp(std::min(options_.least, int(chances[i].size())) - lengths[i], 0, spare_rows);
    spare_rows -= added;
    feeds[i] = jobs[i]->drafters->last_token_and_draft().first(1 + lengths[i] + added);
  }
  return feeds;
}

}  // namespace puna
