#include "backends/cuda/lowering.h"

#include "base/error.h"
#include "plan/arithmetic.h"

namespace puna::cuda {
namespace {

CellFormat cell_format(const Format& format) {
  const int bits = format.is_integer() ? format.coding.bits : 16;
  return {bits,
          &format == &kBF16,
          format.coding.has_minimum,
          format.block_bytes,
          format.block_bytes - (bits == 8 ? 32 : 16),
          arithmetic::largest_code(format.coding)};
}

std::vector<float> joined(const std::vector<std::vector<float>>& rows) {
  std::vector<float> all;
  for (const std::vector<float>& row : rows) all.insert(all.end(), row.begin(), row.end());
  return all;
}

LaunchList::Traits by_column(const Values& out) { return {.threads = out.width, .makes = out}; }

// For an op that is slow on one block however narrow its rows are.
constexpr int kManyThreads = 64 * row::kMostThreads;

}  // namespace

bool is_input(const Op& op) {
  return std::holds_alternative<Gather>(op.kind) || std::holds_alternative<HostInput>(op.kind);
}

int input_width(const Plan& plan, const Entry& entry) {
  int width = 0;
  for (const Op& op : entry.ops) width += is_input(op) ? plan.values[op.output].width : 0;
  return width;
}

int saved_width(const Plan& plan, const Entry& entry) {
  int width = 0;
  for (const Op& op : entry.ops) {
    for (const ValueId input : op.inputs)
      width += changes_state(op.kind) ? plan.values[input].width : 0;
  }
  return width;
}

Lowering::Lowering(const Resources& resources, const StepShape& shape)
    : resources_(resources),
      plan_(resources.plan),
      entry_(plan_.entries.at(shape.role)),
      shape_(shape),
      list_(step(), resources.multiprocessors) {
  static_assert(sizeof(StepData) <= kInputsAt);
  for (const Op& op : entry_.ops) {
    if (!is_input(op)) continue;
    PUNA_ASSERT(op.output != entry_.result);
    input_columns_[op.output] =
        std::exchange(input_width_, input_width_ + plan_.values[op.output].width);
  }
  use(Area::step, kInputsAt + sizeof(float) * input_width_ * shape.tokens);
  for (rest_ = entry_.ops; !rest_.empty(); rest_ = rest_.subspan(1)) {
    const Op& op = rest_[0];
    domain_ = op.output != kNoValue && plan_.values[op.output].rows == Rows::outputs ? 1 : 0;
    rows_ = domain_ == 0 ? shape.tokens : shape.outputs;
    if (rows_ == 0 || is_input(op)) continue;
    list_.set_rows(domain_, rows_);
    in_.clear();
    for (const ValueId input : op.inputs) in_.push_back(view(input));
    out_ = op.output == kNoValue ? Values() : view(op.output);
    if (shape.saves && changes_state(op.kind)) save_inputs();
    std::visit([this](const auto& kind) { add(kind); }, op.kind);
  }
  launches = std::move(list_).finish();
}

void Lowering::check_limit(const char* what, int size, int limit) {
  if (size <= limit) return;
  fail<Unsupported>("on a GPU the limit is {} {}, and this model has {}; use --device cpu", limit,
                    what, size);
}

Address Lowering::use(Area area, size_t size) {
  sizes[size_t(area)] = std::max(sizes[size_t(area)], size);
  return resources_.areas[size_t(area)];
}

Values Lowering::matrix_in(Area area, int width) {
  return {{use(area, sizeof(float) * width * rows_)}, width, uint32_t(width)};
}

Values Lowering::view(ValueId value) {
  const ValueLayout& layout = plan_.values[value];
  if (layout.owner != kNoValue) {
    const Values whole = view(layout.owner);
    return {whole.data + layout.offset, layout.width, whole.stride};
  }
  if (value == entry_.result) return matrix_in(Area::result, layout.width);
  if (const auto input = input_columns_.find(value); input != input_columns_.end()) {
    return {Pointer<float>{step().address + kInputsAt} + input->second, layout.width,
            uint32_t(input_width_)};
  }
  const Pointer<float> arena{use(Area::arena, sizeof(float) * plan_.arena_stride * shape_.tokens)};
  return {arena + layout.offset, layout.width, uint32_t(plan_.arena_stride)};
}

// A constant row, with a stride of 0 so that every row reads it.
Values Lowering::constant(const std::vector<float>& values) {
  return {{resources_.constants.floats(values).address}, int(values.size())};
}

CacheView Lowering::cache_view(int cache) const {
  const CacheShape& shape = plan_.caches[cache];
  return {.stream = shape.stream,
          .heads = shape.heads,
          .window = shape.window,
          .key_width = shape.key_width,
          .value_width = shape.value_width,
          .key_bytes = int(shape.key_bytes()),
          .cell_bytes = int(shape.key_bytes() + shape.value_bytes()),
          .keys = cell_format(*shape.formats.keys),
          .values = cell_format(*shape.formats.values),
          .page_offset = shape.page_offset};
}

void Lowering::save_inputs() {
  const Values saved = matrix_in(Area::saved, saved_width(plan_, entry_));
  for (const Values& input : in_) {
    const int first = std::exchange(saved_columns_, saved_columns_ + input.width);
    list_.add(row::Copy{input, {saved.data + first, input.width, saved.stride}}, {input.width});
  }
}

void Lowering::add(const SelectOutputs& /*op*/) {
  list_.add(row::Copy{in_[0], out_, true}, {.threads = out_.width, .meets_other_rows = true});
}

void Lowering::add(const Rearrange& op) {
  using Move = row::Scatter::Move;
  std::vector<int> counts(in_.size());
  for (const Rearrange::Run& run : op.runs) counts[run.input] += run.count * run.times;
  for (int input = 0; input < int(in_.size()); ++input) {
    const auto moves = resources_.constants.table<Move>(&op, input, counts[input], [&] {
      std::vector<Move> all;
      int to = 0;
      for (const Rearrange::Run& run : op.runs) {
        for (int i = 0; i < run.count * run.times; ++i, ++to) {
          if (run.input == input) all.push_back({run.first + i % run.count, to});
        }
      }
      return all;
    });
    list_.add(row::Scatter{in_[input], out_, moves, counts[input]}, {counts[input]});
  }
}

void Lowering::add(const Map& op) {
  const Values b = in_.size() > 1 ? in_[1] : constant(op.constant);
  list_.add(row::Map{.a = in_[0], .b = b, .out = out_, .function = op.function}, by_column(out_));
}

void Lowering::add(const Norm& op) {
  check_limit("columns in a norm", op.group, row::kWidestGroup);
  list_.add(
      row::Norm{in_[0], out_, constant(op.gain), constant(op.bias), op.kind, op.group, op.epsilon},
      {out_.width});
}

void Lowering::add(const GroupSum& op) {
  check_limit("columns in a sum", op.group, row::kWidestGroup);
  list_.add(row::GroupSum{in_[0], out_}, {in_[0].width});
}

void Lowering::add(const Route& op) {
  check_limit("experts", in_[0].width, row::kMostExperts);
  Constants& constants = resources_.constants;
  list_.add(row::Route{in_[0], out_, constants.floats(op.bias), constants.floats(op.expert_scales),
                       op.groups, op.groups_used, op.group_top, op.scale, op.sigmoid, op.normalise},
            {in_[0].width});
}

void Lowering::add(const Combine& /*op*/) {
  list_.add(row::Combine{in_[0], in_[1], out_}, {.threads = in_[0].width, .makes = out_});
}

void Lowering::add(const Rope& op) { list_.add(row::Rope{in_[0], in_[1], out_, op}, {out_.width}); }

void Lowering::add(const CacheWrite& op) {
  const CacheView cache = cache_view(op.cache);
  list_.add(row::CacheWrite{in_[0], in_[1], cache}, {cache.heads * kWarp});
}

void Lowering::add(const IndexTopK& op) {
  list_.add(row::StoreIndexKey{{in_[1], out_, op, op.page_blocks()}}, {op.key_width});
  const row::Index index{in_[0], out_, op, op.page_blocks()};
  // The scores go to scratch memory, so no op can share this launch after it.
  list_.add(row::ScoreBlocks{index}, {.threads = op.count > kWarp ? kManyThreads : kWarp,
                                      .meets_other_rows = true,
                                      .makes = {.width = 1}});
  list_.add(row::ChooseBlocks{index}, {op.count});
}

void Lowering::add(const Attend& op) {
  const CacheView cache = cache_view(op.cache);
  Constants& constants = resources_.constants;
  const auto& biases = op.distance_biases;
  const size_t bias_count = biases.empty() ? 0 : biases[0].size();
  for (const std::vector<float>& own : biases) PUNA_ASSERT(own.size() == bias_count);
  const AttentionArguments arguments{
      .step = step(),
      .cache = cache,
      .queries = in_[0],
      .blocks = in_.size() > 1 ? in_[1] : Values(),
      .out = out_,
      .group = in_[0].width / cache.key_width / cache.heads,
      .sees = op.sees,
      .scale = op.scale,
      .soft_cap = op.soft_cap,
      .slopes = constants.floats(op.slopes),
      .sinks = constants.floats(op.sinks),
      .distance_biases = constants.table<float>(&biases, 0, biases.size() * bias_count,
                                                [&] { return joined(biases); }),
      .bias_reach = int(bias_count / 2),
      .block_cells = op.block_cells,
      .splits = shape_.splits_attention};
  // Blocks loop over work items. Pages are equal work, but whole tiles need more blocks to balance.
  const int blocks = resources_.multiprocessors * (arguments.splits ? 2 : 8);
  list_.add(make_launch(Kernel::attention, blocks, kAttentionThreads, arguments));
  if (!arguments.splits) return;
  list_.add(row::MergePages{out_, arguments.sinks, op.sees, cache.window, cache.value_width},
            {.threads = out_.width > row::kMostThreads ? kManyThreads : out_.width, .makes = out_});
}

void Lowering::add(const CausalConv& op) {
  const auto taps = resources_.constants.table<float>(&op.taps, 0, op.taps.size() * out_.width,
                                                      [&] { return joined(op.taps); });
  const row::Convolution convolution{
      in_[0], out_, taps, op.state_at, plan_.state_stream, int(op.taps.size()), op.dilation};
  LaunchList::Traits traits{.threads = out_.width, .meets_other_rows = true, .makes = out_};
  list_.add(row::Convolve{convolution}, traits);
  if (op.history() > 0) list_.add(row::KeepHistory{convolution}, traits);
}

void Lowering::add(const Scan& op) {
  check_limit("columns in a recurrent head's key", op.key_width, kWidestScanKey);
  const ScanArguments arguments{step(),
                                in_[0],
                                in_[1],
                                in_[2],
                                in_[3],
                                in_.size() > 4 ? in_[4] : Values(),
                                out_,
                                op,
                                plan_.state_stream,
                                op.head_state_floats()};
  const int parts = divide_up(op.value_width, kScanThreads / kScanLanes);
  list_.add(
      make_launch(Kernel::scan, shape_.sequences * op.heads * parts, kScanThreads, arguments));
}

}  // namespace puna::cuda
