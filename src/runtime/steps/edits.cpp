#include "runtime/steps/edits.h"

#include "base/portable_math.h"
#include "runtime/steps/portable_page.h"
#include "runtime/steps/rope_shift.h"

namespace puna::steps {
namespace {

// The cells at those positions, counted from the end of an encoder's cells.
CellRange cells_of(const PositionedSequence& held, Positions range) {
  const auto cell = [&](int position) {
    return int(std::ranges::lower_bound(held.positions, position) - held.positions.begin());
  };
  return {cell(range.first), cell(range.last)};
}

// Copies a sequence without the cells in `gap`, and with RoPE shifts applied to those in `moved`.
class Rewrite {
 public:
  Rewrite(Context& context, const Sequence& old, CellRange gap, CellRange moved = {},
          std::vector<RopeShift> shifts = {})
      : context_(context),
        old_(old),
        gap_(gap),
        moved_(moved),
        shifts_(std::move(shifts)),
        cells_(old.size() - (gap.end - gap.begin)),
        new_pages_(context) {}

  Sequence run() {
    const portable::FloatMode float_mode;
    std::vector<std::vector<PageId>> tables;
    for (const StreamShape& stream : context_.plan().streams) {
      const auto index = int(tables.size());
      tables.push_back(stream.is_state ? old_.pages().tables()[index] : table_of(index));
    }
    std::vector<Token> tokens(cells_);
    for (int cell = 0; cell < cells_; ++cell) tokens[cell] = old_.tokens()[source(cell)];
    Sequence sequence(tokens, PageTables(context_.pages(), cells_, std::move(tables)));
    sequence.is_long = old_.is_long;
    return sequence;
  }

 private:
  int source(int cell) const { return cell < gap_.begin ? cell : cell + (gap_.end - gap_.begin); }

  std::vector<PageId> table_of(int stream) {
    const std::vector<PageId>& old = old_.pages().tables()[stream];
    PortablePage from(context_, stream);
    PortablePage to(context_, stream);
    int page_read = -1;
    std::vector<PageId> table;
    for (int begin = 0; begin < cells_; begin += kPageCells) {
      const int end = std::min(begin + kPageCells, cells_);
      const PageId first = old[source(begin) / kPageCells];
      if (first == kNoPage &&
          table.size() >= first_visible_page(context_.plan().streams[stream], cells_)) {
        fail<Unsupported>(
            "that would bring freed cells back into a sliding window; make the context with "
            "keeps_windows");
      }
      if (first == kNoPage ||
          (source(end - 1) == end - 1 && (end <= moved_.begin || begin >= moved_.end))) {
        table.push_back(first);
        continue;
      }
      for (int cell = begin; cell < end; ++cell) {
        if (const int page = source(cell) / kPageCells; std::exchange(page_read, page) != page)
          from.read(old[page]);
        copy_cell(stream, cell, from, to);
      }
      table.push_back(new_pages_.take(stream));
      to.move_to(table.back());
    }
    return table;
  }

  void copy_cell(int stream, int cell, PortablePage& from, PortablePage& to) {
    const std::vector<CacheShape>& caches = context_.plan().caches;
    for (size_t i = 0; i < caches.size(); ++i) {
      for (int head = 0; caches[i].stream == stream && head < caches[i].heads; ++head) {
        uint8_t* key = to.cell(caches[i], head, cell % kPageCells).data();
        std::ranges::copy(from.cell(caches[i], head, source(cell) % kPageCells), key);
        if (cell >= moved_.begin && cell < moved_.end) shifts_[i].apply(caches[i], key);
      }
    }
  }

  Context& context_;
  const Sequence& old_;
  CellRange gap_;
  CellRange moved_;
  std::vector<RopeShift> shifts_;
  int cells_;
  NewPages new_pages_;
};

bool indexes_blocks(const Plan& plan) {
  return std::ranges::any_of(plan.entries.at(Role::main).ops, [](const Op& op) {
    return std::holds_alternative<IndexTopK>(op.kind);
  });
}

}  // namespace

bool holds_any(const PositionedSequence& held, Positions range) {
  return !cells_of(held, range).empty();
}

PositionedSequence without(Context& context, const PositionedSequence& held, Positions range) {
  const CellRange gap = cells_of(held, range);
  PositionedSequence result = held;
  if (gap.empty()) return result;
  result.positions.erase(result.positions.begin() + gap.begin, result.positions.begin() + gap.end);
  if (context.plan().state_stream >= 0 && !result.positions.empty()) {
    fail<Unsupported>(
        "recurrent state cannot lose some of its tokens; remove them all, or keep a copy of the "
        "sequence from before");
  }
  if (gap.end == std::ssize(held.positions)) {
    const int size = held.sequence.prefix_size + gap.begin;
    if (!held.sequence.pages().can_cut(size)) {
      fail<Unsupported>(
          "a sliding window has freed the cells before position {}; make the context with "
          "keeps_windows",
          range.first);
    }
    result.sequence.take_back(size);
  } else if (context.model().has_encoder() || indexes_blocks(context.plan())) {
    fail<Unsupported>("with this model, a sequence can only lose its end");
  } else {
    result.sequence = Rewrite(context, held.sequence, gap).run();
  }
  return result;
}

PositionedSequence shifted(Context& context, const PositionedSequence& held, Positions range,
                           int delta) {
  const CellRange moved = cells_of(held, range);
  PositionedSequence result = held;
  if (moved.empty() || delta == 0) return result;
  std::optional<std::vector<RopeShift>> shifts =
      rope_shifts(context.plan(), delta, held.sequence.is_long);
  if (!shifts || context.model().has_encoder()) {
    fail<Unsupported>(
        "this model's positions are not only rotations of its keys, so they cannot be shifted");
  }
  const std::vector<int>& old = held.positions;
  const int64_t below = moved.begin > 0 ? old[moved.begin - 1] : -1;
  const int64_t above = moved.end < std::ssize(old) ? old[moved.end] : INT32_MAX;
  if (int64_t{old[moved.begin]} + delta <= below || int64_t{old[moved.end - 1]} + delta >= above) {
    fail(
        "a shift by {} would take positions below 0, or to or past those of other tokens; remove "
        "those first",
        delta);
  }
  for (int cell = moved.begin; cell < moved.end; ++cell) result.positions[cell] += delta;
  result.sequence = Rewrite(context, held.sequence, {}, moved, std::move(*shifts)).run();
  return result;
}

}  // namespace puna::steps
