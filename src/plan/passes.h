#pragma once

#include "plan/plan.h"

namespace puna {

// After the last op that needs every token, goes on with only the rows whose output is wanted.
void select_outputs_early(Plan& plan, Entry& entry);

// Places each value in the arena, reusing the room of values that are no longer needed.
void assign_buffers(Plan& plan, const Entry& entry);

}  // namespace puna
