#pragma once

#include "runtime/steps/positioned_sequence.h"

// KV cache edits. Each returns a new sequence, which shares the unchanged pages with the old one.
namespace puna::steps {

// The positions from `first` up to, but not including, `last`.
struct Positions {
  int first;
  int last;
};

bool holds_any(const PositionedSequence& held, Positions range);
PositionedSequence without(Context& context, const PositionedSequence& held, Positions range);
PositionedSequence shifted(Context& context, const PositionedSequence& held, Positions range,
                           int delta);

}  // namespace puna::steps
