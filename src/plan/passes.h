#pragma once

#include "plan/plan.h"

namespace puna {

// Makes the ops after the last one that needs every token compute only the wanted rows.
void select_outputs_early(Plan& plan, Entry& entry);

// Places each value in the arena, reusing the room of values that are no longer needed.
void assign_buffers(Plan& plan, const Entry& entry);

}  // namespace puna
