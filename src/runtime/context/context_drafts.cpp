// Speculative decoding in a context: verifying draft tokens, and running the MTP head.
#include "base/error.h"
#include "runtime/context/context.h"

namespace puna {

uint64_t Context::bytes_held_to_verify(std::span<const Feed> feeds) const {
  const auto has_draft = [](const Feed& feed) { return feed.tokens.size() > 1; };
  return bytes_held_after(feeds, Role::main) +
         footprint_.pool(0, std::ranges::count_if(feeds, has_draft));
}

// Recurrent state cannot go back. So the step works on a copy and saves the inputs of the ops that
// change it, and for a sequence that keeps only some of its tokens, those ops alone run again.
void Context::verify(std::span<const Feed> feeds, const ResultSink& sink,
                     std::span<const int> accepted) {
  const bool is_recurrent = plan_.state_stream >= 0;
  const size_t width = is_recurrent ? plan_.entries.at(Role::replay).embedding_width : 0;
  std::vector<PageTables> states;
  size_t rows = 0;
  for (const Feed& feed : feeds) {
    states.push_back(feed.tokens.size() > 1 ? feed.sequence->pages().state_only()
                                            : PageTables(pages_));
    rows += feed.tokens.size();
  }
  PUNA_ASSERT(rows <= size_t(footprint_.batch_size));
  float* saved = is_recurrent ? saved_.reserve<float>(rows * width) : nullptr;
  decode(feeds, sink, {.saved = saved, .slides_windows = false, .is_sink_parallel = true});

  Step replay{.role = Role::replay};
  for (size_t i = 0; i < feeds.size(); saved += feeds[i++].tokens.size() * width) {
    Sequence& sequence = *feeds[i].sequence;
    const int first_cell = sequence.size() - int(feeds[i].tokens.size());
    if (first_cell + accepted[i] == sequence.size()) continue;
    sequence.take_back(first_cell + accepted[i]);
    if (!is_recurrent) continue;
    sequence.restore_state(states[i]);
    sequence.append({});
    replay.sequences.push_back(
        {replay.rows(Rows::tokens), accepted[i], first_cell, sequence.pages().tables()});
    for (int row = 0; row < accepted[i]; ++row)
      replay.tokens.push_back({.embedding = saved + row * width});
  }
  if (replay.tokens.empty()) return;
  backend_->run(replay, {});
  model_.files.check();
}

std::vector<float> Context::mtp_state(const Sequence& sequence) const {
  std::vector<float> state(plan_.entries.at(Role::draft).embedding_width);
  backend_->pages().read_page(
      sequence.pages().tables()[plan_.state_stream][0],
      {reinterpret_cast<uint8_t*>(state.data()), state.size() * sizeof(float)});
  return state;
}

// The cells that the head writes lie past the sequence's end, where the main entry will write its
// own.
std::span<const float> Context::run_mtp_head(Sequence& sequence, std::span<const Token> tokens,
                                             std::span<const float> state) {
  const Feed feed{&sequence, tokens};
  if (bytes_held_after({&feed, 1}, Role::main) > pages_.limit()) return {};
  const int size = sequence.size();
  const int earlier = int(tokens.size()) - 1;
  Step step{.role = Role::draft};
  sequence.append(tokens.first(earlier));
  add_chunk(feed, earlier, 1, step);
  step.tokens[0].embedding = state.data();
  const std::span<const float> result = run(step);
  sequence.take_back(size);
  return result;
}

}  // namespace puna
