#pragma once

#include "runtime/steps/track.h"

// Each leaves its track as it is, and gives another, which shares the pages that are the same.
namespace puna::steps {

// From position `first` up to `last`.
struct Positions {
  int first;
  int last;
};

bool holds_any(const Track& track, Positions range);
Track without(Context& context, const Track& track, Positions range);
Track shifted(Context& context, const Track& track, Positions range, int delta);

}  // namespace puna::steps
