#include "runtime/steps/batch.h"

#include <deque>

namespace puna::steps {
namespace {

// One sequence's part of the batch, and what it takes to undo that.
struct Lane {
  int id;
  Track& track;
  std::span<const int> rest;  // of its rows
  int size;
  size_t positions;
  PageTables slot;
  // Where the sequence starts anew. A copy of every one would cost a page at each token.
  std::optional<Track> whole = {};
};

// Lanes in the same state with the same next rows, which are computed once.
struct Run {
  std::vector<Lane*> lanes;
  std::span<const int> rows;
  std::vector<Token> tokens = {};
  std::vector<float> embeddings = {};
  std::vector<int> types = {};
  std::vector<uint8_t> left_out = {};
  std::deque<int> wanted = {};
};

class Decoding {
 public:
  Decoding(Context& context, Tracks& tracks, const Batch& batch, const BatchOptions& options)
      : context_(context),
        tracks_(tracks),
        batch_(batch),
        options_(options),
        entry_(context.plan().entries.at(options.role)) {}
  Decoding(const Decoding&) = delete;
  Decoding& operator=(const Decoding&) = delete;

  ~Decoding() {
    for (Lane& lane : lanes_) is_done_ ? keep(lane) : undo(lane);
    for (const auto& [id, part] : parts_) {
      if (const auto found = tracks_.find(id);
          found != tracks_.end() && found->second.sequence.size() == 0)
        tracks_.erase(found);
    }
  }

  Results run() {
    read_rows();
    lanes_.reserve(parts_.size());
    for (auto& [id, part] : parts_) begin(id, part);
    results_.values.resize(results_.rows.size() * context_.plan().result_width(options_.role));
    for (std::vector<Run> runs = next_runs(); !runs.empty(); runs = next_runs()) {
      compute(runs);
    }
    results_.by_sequence = parts_;
    is_done_ = true;
    return std::move(results_);
  }

 private:
  void read_rows() {
    const bool wants_all = context_.model().purpose == Purpose::embedding;
    size_t next = 0;
    for (int row = 0; row < int(batch_.rows); ++row) {
      for (int i = 0; i < (batch_.sequence_counts.empty() ? 1 : batch_.sequence_counts[row]); ++i) {
        const int id = batch_.sequences.empty() ? 0 : batch_.sequences[next++];
        std::vector<int>& rows = parts_[id].rows;
        if (id < 0) fail("row {} names sequence {}, but their numbers start at 0", row, id);
        if (!rows.empty() && rows.back() == row) fail("row {} names sequence {} twice", row, id);
        rows.push_back(row);
        if (i == 0) owners_.push_back(id);
      }
      const bool is_wanted =
          batch_.wanted.empty() ? row + 1 == int(batch_.rows) : batch_.wanted[row] != 0;
      if (options_.role == Role::main && (wants_all || is_wanted)) results_.rows.push_back(row);
    }
  }

  int first_position(int id, const Track& track, std::span<const int> rows) const {
    const bool is_new = track.positions.empty();
    const int64_t first = !is_new                    ? track.positions.back() + 1
                          : batch_.positions.empty() ? 0
                                                     : std::max(0, batch_.positions[rows[0]]);
    for (size_t i = 0; i < rows.size() && !batch_.positions.empty(); ++i) {
      if (batch_.positions[rows[i]] == first + int64_t(i)) continue;
      fail("row {} has position {}, but the next in sequence {} is {}", rows[i],
           batch_.positions[rows[i]], id, first + i);
    }
    const int limit =
        context_.model().position_limit > 0 ? context_.model().position_limit : INT32_MAX;
    if (first + std::ssize(rows) > limit) fail<NoRoom>("this model has only {} positions", limit);
    return int(first);
  }

  void begin(int id, Results::Part& part) {
    Track& track = tracks_.try_emplace(id, Track{Sequence(context_.pages())}).first->second;
    Sequence& sequence = track.sequence;
    Lane& lane = lanes_.emplace_back(Lane{id, track, part.rows, sequence.size(),
                                          track.positions.size(), sequence.pages().slot_only()});
    const bool starts_anew = options_.role == Role::encoder;
    const bool changes_length_class =
        sequence.size() > 0 &&
        sequence.is_long != context_.plan().is_long(sequence.size() + part.rows.size());
    if (starts_anew || changes_length_class) lane.whole = track;
    if (starts_anew) track = {Sequence(context_.pages())};
    std::vector<int>& positions = track.positions;
    if (changes_length_class && !positions.empty() &&
        positions.back() - positions[0] >= std::ssize(positions)) {
      fail<Unsupported>(
          "at {} tokens this model computes a sequence anew, so shift its positions to leave no "
          "gap",
          context_.plan().long_after);
    }
    part.is_whole_text = positions.empty();
    const int first = first_position(id, track, part.rows);
    sequence.position_offset = first - int(positions.size());
    sequence.adapter_scales.assign(options_.adapter_scales.begin(), options_.adapter_scales.end());
    for (size_t i = 0; i < part.rows.size() && !starts_anew; ++i)
      positions.push_back(first + int(i));
  }

  bool is_in_step(const Lane& a, const Lane& b) const {
    const Sequence& first = a.track.sequence;
    const Sequence& second = b.track.sequence;
    const auto is_long = [&](const Lane& lane) {
      return context_.plan().is_long(first.size() + lane.rest.size());
    };
    return first.size() == second.size() && first.position_offset == second.position_offset &&
           is_long(a) == is_long(b) &&
           std::ranges::equal(first.pages().tables(), second.pages().tables()) &&
           (!entry_.is_bidirectional || std::ranges::equal(a.rest, b.rest));
  }

  std::vector<Run> next_runs() {
    std::vector<Run> runs;
    std::map<int, std::vector<size_t>> by_first_row;
    for (Lane& lane : lanes_) {
      if (lane.rest.empty()) continue;
      std::vector<size_t>& others = by_first_row[lane.rest[0]];
      const auto same = std::ranges::find_if(
          others, [&](size_t i) { return is_in_step(*runs[i].lanes[0], lane); });
      if (same == others.end()) {
        others.push_back(runs.size());
        runs.push_back({{&lane}, lane.rest});
      } else {
        Run& run = runs[*same];
        run.lanes.push_back(&lane);
        run.rows = {run.rows.begin(), std::ranges::mismatch(run.rows, lane.rest).in1};
      }
    }
    return runs;
  }

  Feed feed_of(Run& run) {
    const size_t width = entry_.embedding_width;
    for (const int row : run.rows) {
      run.tokens.push_back(batch_.tokens.empty() ? kEmbedded : batch_.tokens[row]);
      if (batch_.tokens.empty())
        std::ranges::copy(batch_.embeddings.subspan(row * width, width),
                          std::back_inserter(run.embeddings));
      if (!batch_.types.empty()) run.types.push_back(batch_.types[row]);
      const auto place = std::ranges::lower_bound(results_.rows, row);
      const bool is_own = std::ranges::count(run.lanes, owners_[row], &Lane::id) > 0;
      for (size_t i = 0; !is_own && i < run.lanes.size(); ++i)
        parts_.at(run.lanes[i]->id).owns_rows = false;
      const bool is_wanted = is_own && place != results_.rows.end() && *place == row;
      if (is_wanted) run.wanted.push_back(int(place - results_.rows.begin()));
      if (!run.wanted.empty()) run.left_out.push_back(is_wanted ? 0 : 1);
    }
    const Lane& leader = *run.lanes[0];
    return {&leader.track.sequence,
            run.tokens,
            int(run.left_out.size()),
            run.types,
            run.embeddings,
            int(leader.rest.size() - run.rows.size()),
            run.left_out};
  }

  void compute(std::vector<Run>& runs) {
    std::vector<Feed> feeds;
    for (Run& run : runs) feeds.push_back(feed_of(run));
    const ResultSink sink = [&](size_t feed, std::span<const float> result) {
      std::ranges::copy(result, &results_.values[runs[feed].wanted.front() * result.size()]);
      runs[feed].wanted.pop_front();
    };
    const auto cancel = [this] {
      options_.between_ops();
      return false;
    };
    context_.decode(
        feeds, sink,
        {.role = options_.role, .cancel = cancel, .slides_windows = false, .caller_undoes = true});
    for (const Run& run : runs) {
      for (Lane* lane : run.lanes) {
        if (lane != run.lanes[0]) lane->track.sequence = Sequence(run.lanes[0]->track.sequence);
        lane->rest = lane->rest.subspan(run.rows.size());
      }
    }
  }

  void keep(Lane& lane) const noexcept {
    if (!options_.keeps_windows) lane.track.sequence.slide_windows();
    if (options_.role == Role::main && entry_.is_bidirectional) lane.track.sequence.rewind(0);
  }

  static void undo(Lane& lane) noexcept {
    if (lane.whole) {
      lane.track = std::move(*lane.whole);
      return;
    }
    lane.track.sequence.take_back(lane.size);
    lane.track.sequence.restore_slot(lane.slot);
    lane.track.positions.resize(lane.positions);
  }

  Context& context_;
  Tracks& tracks_;
  const Batch& batch_;
  const BatchOptions& options_;
  const Entry& entry_;
  std::map<int, Results::Part> parts_;
  std::vector<int> owners_;  // for each row, the sequence that gives its result
  std::vector<Lane> lanes_;
  Results results_;
  bool is_done_ = false;
};

}  // namespace

Results decode_batch(Context& context, Tracks& tracks, const Batch& batch,
                     const BatchOptions& options) {
  return Decoding(context, tracks, batch, options).run();
}

}  // namespace puna::steps
