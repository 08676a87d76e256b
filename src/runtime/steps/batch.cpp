#include "runtime/steps/batch.h"

#include <deque>

namespace puna::steps {
namespace {

// One sequence's part of the batch, and what it takes to undo that.
struct Member {
  int id;
  PositionedSequence& held;
  std::span<const int> rest;  // its rows that are still to be computed
  int size;
  size_t positions;
  PageTables state;
  // A full copy, only if the sequence is recomputed: copying each would cost a page at each token.
  std::optional<PositionedSequence> whole = {};
};

// Sequences in the same state with the same next rows, which are computed once.
struct Group {
  std::vector<Member*> members;
  std::span<const int> rows;
  std::vector<Token> tokens = {};
  std::vector<float> embeddings = {};
  std::vector<int> types = {};
  std::vector<uint8_t> left_out = {};
  std::deque<int> wanted = {};
};

class Decoding {
 public:
  Decoding(Context& context, SequenceMap& sequences, const Batch& batch,
           const BatchOptions& options)
      : context_(context),
        sequences_(sequences),
        batch_(batch),
        options_(options),
        entry_(context.plan().entries.at(options.role)) {}
  Decoding(const Decoding&) = delete;
  Decoding& operator=(const Decoding&) = delete;

  ~Decoding() {
    for (Member& member : members_) is_done_ ? keep(member) : undo(member);
    for (const auto& [id, part] : parts_) {
      if (const auto found = sequences_.find(id);
          found != sequences_.end() && found->second.sequence.size() == 0)
        sequences_.erase(found);
    }
  }

  Results run() {
    read_rows();
    members_.reserve(parts_.size());
    for (auto& [id, part] : parts_) begin(id, part);
    results_.values.resize(results_.rows.size() * context_.plan().result_width(options_.role));
    for (std::vector<Group> groups = next_groups(); !groups.empty(); groups = next_groups()) {
      compute(groups);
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

  int first_position(int id, const PositionedSequence& held, std::span<const int> rows) const {
    const bool is_new = held.positions.empty();
    const int64_t first = !is_new                    ? held.positions.back() + 1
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
    PositionedSequence& held =
        sequences_.try_emplace(id, PositionedSequence{Sequence(context_.pages())}).first->second;
    Sequence& sequence = held.sequence;
    Member& member =
        members_.emplace_back(Member{id, held, part.rows, sequence.size(), held.positions.size(),
                                     sequence.pages().state_only()});
    const bool starts_anew = options_.role == Role::encoder;
    const bool changes_length_class =
        sequence.size() > 0 &&
        sequence.is_long != context_.plan().is_long(sequence.size() + part.rows.size());
    if (starts_anew || changes_length_class) member.whole = held;
    if (starts_anew) held = {Sequence(context_.pages())};
    std::vector<int>& positions = held.positions;
    if (changes_length_class && !positions.empty() &&
        positions.back() - positions[0] >= std::ssize(positions)) {
      fail<Unsupported>(
          "at {} tokens this model computes a sequence anew, so shift its positions to leave no "
          "gap",
          context_.plan().long_after);
    }
    part.is_whole_text = positions.empty();
    const int first = first_position(id, held, part.rows);
    sequence.position_offset = first - int(positions.size());
    sequence.adapter_scales.assign(options_.adapter_scales.begin(), options_.adapter_scales.end());
    for (size_t i = 0; i < part.rows.size() && !starts_anew; ++i)
      positions.push_back(first + int(i));
  }

  bool is_in_step(const Member& a, const Member& b) const {
    const Sequence& first = a.held.sequence;
    const Sequence& second = b.held.sequence;
    const auto is_long = [&](const Member& member) {
      return context_.plan().is_long(first.size() + member.rest.size());
    };
    return first.size() == second.size() && first.position_offset == second.position_offset &&
           is_long(a) == is_long(b) &&
           std::ranges::equal(first.pages().tables(), second.pages().tables()) &&
           (!entry_.is_bidirectional || std::ranges::equal(a.rest, b.rest));
  }

  std::vector<Group> next_groups() {
    std::vector<Group> groups;
    std::map<int, std::vector<size_t>> by_first_row;
    for (Member& member : members_) {
      if (member.rest.empty()) continue;
      std::vector<size_t>& others = by_first_row[member.rest[0]];
      const auto same = std::ranges::find_if(
          others, [&](size_t i) { return is_in_step(*groups[i].members[0], member); });
      if (same == others.end()) {
        others.push_back(groups.size());
        groups.push_back({{&member}, member.rest});
      } else {
        Group& group = groups[*same];
        group.members.push_back(&member);
        group.rows = {group.rows.begin(), std::ranges::mismatch(group.rows, member.rest).in1};
      }
    }
    return groups;
  }

  Feed feed_of(Group& group) {
    const size_t width = entry_.embedding_width;
    for (const int row : group.rows) {
      group.tokens.push_back(batch_.tokens.empty() ? kEmbedded : batch_.tokens[row]);
      if (batch_.tokens.empty())
        std::ranges::copy(batch_.embeddings.subspan(row * width, width),
                          std::back_inserter(group.embeddings));
      if (!batch_.types.empty()) group.types.push_back(batch_.types[row]);
      const auto place = std::ranges::lower_bound(results_.rows, row);
      const bool is_own = std::ranges::count(group.members, owners_[row], &Member::id) > 0;
      for (size_t i = 0; !is_own && i < group.members.size(); ++i)
        parts_.at(group.members[i]->id).owns_rows = false;
      const bool is_wanted = is_own && place != results_.rows.end() && *place == row;
      if (is_wanted) group.wanted.push_back(int(place - results_.rows.begin()));
      if (!group.wanted.empty()) group.left_out.push_back(is_wanted ? 0 : 1);
    }
    const Member& leader = *group.members[0];
    return {&leader.held.sequence, group.tokens,     int(group.left_out.size()),
            group.types,           group.embeddings, int(leader.rest.size() - group.rows.size()),
            group.left_out};
  }

  void compute(std::vector<Group>& groups) {
    std::vector<Feed> feeds;
    for (Group& group : groups) feeds.push_back(feed_of(group));
    const ResultSink sink = [&](size_t feed, std::span<const float> result) {
      std::ranges::copy(result, &results_.values[groups[feed].wanted.front() * result.size()]);
      groups[feed].wanted.pop_front();
    };
    const auto cancel = [this] {
      options_.between_ops();
      return false;
    };
    context_.decode(
        feeds, sink,
        {.role = options_.role, .cancel = cancel, .slides_windows = false, .caller_undoes = true});
    for (const Group& group : groups) {
      for (Member* member : group.members) {
        if (member != group.members[0])
          member->held.sequence = Sequence(group.members[0]->held.sequence);
        member->rest = member->rest.subspan(group.rows.size());
      }
    }
  }

  void keep(Member& member) const noexcept {
    if (!options_.keeps_windows) member.held.sequence.slide_windows();
    if (options_.role == Role::main && entry_.is_bidirectional) member.held.sequence.rewind(0);
  }

  static void undo(Member& member) noexcept {
    if (member.whole) {
      member.held = std::move(*member.whole);
      return;
    }
    member.held.sequence.take_back(member.size);
    member.held.sequence.restore_state(member.state);
    member.held.positions.resize(member.positions);
  }

  Context& context_;
  SequenceMap& sequences_;
  const Batch& batch_;
  const BatchOptions& options_;
  const Entry& entry_;
  std::map<int, Results::Part> parts_;
  std::vector<int> owners_;  // for each row, the sequence that gives its result
  std::vector<Member> members_;
  Results results_;
  bool is_done_ = false;
};

}  // namespace

Results decode_batch(Context& context, SequenceMap& sequences, const Batch& batch,
                     const BatchOptions& options) {
  return Decoding(context, sequences, batch, options).run();
}

}  // namespace puna::steps
