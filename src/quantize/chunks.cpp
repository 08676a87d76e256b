#include "quantize/chunks.h"

#include <random>

#include "base/error.h"
#include "runtime/scheduler/scheduler.h"

namespace puna {
namespace {

std::optional<Token> added_bos(const Tokenizer& tokenizer) {
  const std::vector<Token> ends = tokenizer.encode("");
  return !ends.empty() && ends[0] == tokenizer.bos() ? tokenizer.bos() : std::nullopt;
}

}  // namespace

void check_predicts_tokens(const RecordedModel& model, std::string_view what) {
  if (model.purpose == Purpose::generation && !model.has_encoder()) return;
  fail("this model is an encoder, or has one, which is not supported for {}", what);
}

Chunks cut_into_chunks(const Tokenizer& tokenizer, std::string_view text, int size) {
  const std::vector<Token> tokens = tokenizer.encode(text);
  Chunks chunks;
  for (auto first = tokens.begin(); tokens.end() - first >= size; first += size) {
    chunks.emplace_back(first, first + size)[0] = added_bos(tokenizer).value_or(*first);
  }
  if (chunks.empty()) {
    fail("the text has {} tokens, fewer than one chunk of {}; give more, or lower -c",
         tokens.size(), size);
  }
  return chunks;
}

Chunks generate_chunks(Context& context, const Tokenizer& tokenizer, int count, int size,
                       const Progress& progress) {
  const int vocabulary =
      std::min(tokenizer.size(), context.plan().entries.at(Role::main).vocabulary);
  std::mt19937 random(1);
  Chunks chunks(count);
  for (std::vector<Token>& chunk : chunks) {
    if (const auto bos = added_bos(tokenizer)) chunk.push_back(*bos);
    chunk.push_back(Token(random() % vocabulary));
  }
  Scheduler scheduler(context, tokenizer,
                      {.parallel = count, .sharing = {.is_on = false}, .drafts = {.most = 0}});
  int64_t written = 0;
  for (std::vector<Token>& chunk : chunks) {
    GenerateOptions options{.sampler = {.top_k = 200, .seed = random()},
                            .max_tokens = size - int(chunk.size())};
    options.sampler.banned.assign(tokenizer.end_tokens().begin(), tokenizer.end_tokens().end());
    scheduler.add(
        scheduler.prepare({{chunk}, options, {}, [&](const Event& event) {
                             if (event.finish == Finish::failed || event.finish == Finish::refused)
                               fail("{}", event.detail);
                             chunk.insert(chunk.end(), event.tokens.begin(), event.tokens.end());
                             written += std::ssize(event.tokens);
                           }}));
  }
  while (!scheduler.is_idle()) {
    scheduler.step();
    progress.advance("Writing text", double(written) / count / size);
  }
  return chunks;
}

}  // namespace puna
