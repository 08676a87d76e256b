#include "runtime/split/cut.h"

#include <algorithm>
#include <utility>

#include "plan/passes.h"
#include "runtime/split/schedule.h"
#include "runtime/split/shares.h"

namespace puna::split {
namespace {

Entry without_ops(const Entry& entry) {
  return {.embedding_width = entry.embedding_width,
          .vocabulary = entry.vocabulary,
          .is_bidirectional = entry.is_bidirectional};
}

Role unused_role(const Plan& part, Role like) {
  Role role = named_role(like);
  while (part.entries.contains(role)) role = Role(int(role) + kNamedRoles);
  return role;
}

// Copies one entry's runs into their parts, in order.
class EntryCutter {
 public:
  EntryCutter(const Plan& whole, const Entry& entry, std::span<const PlacedOp> placed)
      : whole_(whole), entry_(entry), placed_(placed) {
    for (const Op& op : entry.ops) {
      if (std::holds_alternative<HostInput>(op.kind)) host_inputs_[op.output] = &op;
    }
    for (size_t i = 0; i < placed.size(); ++i) {
      made_at_[placed[i].op->output] = i;
      for (const ValueId input : placed[i].op->inputs) last_used_at_[input] = i;
    }
    if (entry.result != kNoValue) last_used_at_[entry.result] = placed.size();
  }

  std::vector<Run> cut(Role role, std::vector<PartPlan>& parts) {
    std::vector<Run> runs;
    Run next;
    for (size_t at = 0; at < placed_.size();) {
      Run& run = runs.emplace_back(next);
      run.part = placed_[at].part;
      part_ = &parts[run.part].plan;
      run.role = unused_role(*part_, role);
      run_ = &(part_->entries[run.role] = without_ops(entry_));
      own_ids_.clear();
      for (; at < placed_.size() && placed_[at].part == run.part; ++at) {
        const Op& op = *placed_[at].op;
        copy_op(op);
        if (std::holds_alternative<SelectOutputs>(op.kind)) {
          run.stage = Run::Stage::selection;
          next.stage = Run::Stage::outputs;
        }
        if (named_role(role) != Role::main || !changes_state(op.kind)) continue;
        for (const ValueId input : op.inputs) next.saved_at += whole_.values[input].width;
      }
      next.carried_width = pack_result(alive_at(at));
      assign_buffers(*part_, *run_);
    }
    return runs;
  }

 private:
  ValueId add_value(ValueLayout layout) {
    part_->values.push_back(layout);
    return ValueId(part_->values.size()) - 1;
  }

  void copy_op(Op op) {
    for (ValueId& input : op.inputs) input = own_id(input);
    if (op.output != kNoValue) {
      const ValueLayout& layout = whole_.values[op.output];
      const ValueId output = add_value({.width = layout.width, .rows = layout.rows});
      own_ids_[std::exchange(op.output, output)] = output;
    }
    run_->ops.push_back(std::move(op));
  }

  // A value's id in the part. A value from outside the run gets an input op at its first use.
  ValueId own_id(ValueId value) {
    if (own_ids_.contains(value)) return own_ids_[value];
    ValueLayout layout = whole_.values[value];
    if (const auto column = carried_.find(value); column != carried_.end()) {
      const HostInput read{CarriedColumns{column->second}};
      run_->ops.push_back({read, {}, own_ids_[value] = add_value({layout.width})});
    } else if (layout.owner != kNoValue) {
      layout.owner = own_id(layout.owner);
      own_ids_[value] = add_value(layout);
    } else {
      copy_op(*host_inputs_.at(value));
    }
    return own_ids_[value];
  }

  // The values that are live across `cut`. A slice is left out if its owner is there.
  std::vector<ValueId> alive_at(size_t cut) const {
    std::vector<ValueId> alive;
    for (const auto& [value, last] : last_used_at_) {
      const ValueId owner = whole_.values[value].owner;
      const auto made = made_at_.find(owner == kNoValue ? value : owner);
      if (last >= cut && made != made_at_.end() && made->second < cut &&
          !std::ranges::binary_search(alive, owner)) {
        alive.push_back(value);
      }
    }
    return alive;
  }

  // Makes the live values the run's result, side by side, and returns its width.
  int pack_result(const std::vector<ValueId>& alive) {
    Op join{Rearrange{}};
    std::map<ValueId, int> columns;
    int width = 0;
    for (const ValueId value : alive) {
      const int count = whole_.values[value].width;
      std::get<Rearrange>(join.kind).runs.push_back({int(join.inputs.size()), 0, count});
      join.inputs.push_back(own_id(value));
      columns[value] = std::exchange(width, width + count);
    }
    carried_ = std::move(columns);
    if (alive == std::vector{entry_.result} &&
        part_->values[join.inputs[0]].rows == Rows::outputs) {
      run_->result = join.inputs[0];  // logits are too wide to copy
    } else if (width > 0) {
      // Before the selection every token is an output, so the two kinds of rows are the same.
      run_->result = join.output = add_value({.width = width, .rows = Rows::outputs});
      run_->ops.push_back(std::move(join));
    }
    return width;
  }

  const Plan& whole_;
  const Entry& entry_;
  std::span<const PlacedOp> placed_;
  std::map<ValueId, const Op*> host_inputs_;
  std::map<ValueId, size_t> made_at_;
  std::map<ValueId, size_t> last_used_at_;
  // The run that is being copied.
  Plan* part_ = nullptr;
  Entry* run_ = nullptr;
  std::map<ValueId, ValueId> own_ids_;
  std::map<ValueId, int> carried_;  // each live value's first column in TokenInput::carried
};

}  // namespace

Cut cut_plan(const Plan& plan, const OpNumbers& owners, int parts) {
  const Schedule schedule = make_schedule(plan, owners);
  Cut cut{std::vector<PartPlan>(parts)};
  for (const auto& [role, placed] : schedule.entries) {
    cut.runs[role] = EntryCutter(plan, plan.entries.at(role), placed).cut(role, cut.parts);
  }
  for (int i = 0; i < parts; ++i) {
    Plan& part = cut.parts[i].plan;
    part.long_after = plan.long_after;
    part.adapters = plan.adapters;
    part.rounds_to_bfloat = plan.rounds_to_bfloat;
    for (const auto& [role, entry] : plan.entries) {
      part.entries.emplace(named_role(role), without_ops(entry));
    }
    keep_own_shares(plan, schedule.sources, i, cut.parts[i]);
  }
  return cut;
}

uint64_t largest_pool(const Plan& whole, const Plan& part, uint64_t room) {
  double most = 0x1p62;
  for (size_t i = 0; i < whole.streams.size(); ++i) {
    if (const size_t own = part.streams[i].page_bytes; own > 0) {
      most = std::min(most, double(room) * double(whole.streams[i].page_bytes) / double(own));
    }
  }
  return uint64_t(most);
}

}  // namespace puna::split
