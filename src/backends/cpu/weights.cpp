#include "backends/cpu/weights.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/numbers.h"

namespace puna::cpu {
namespace {

// A job is large enough to make its system calls cheap, and bounds the file pages that a thread
// holds.
constexpr size_t kPackingJobBytes = size_t{2} << 20;

struct PackingJob {
  const PanelMatrix* matrix;
  int first_panel;
  int panels;

  void run() const {
    const Tensor& source = *matrix->source;
    const int first_row = first_panel * kPanelRows;
    const int rows = std::min(panels * kPanelRows, source.rows() - first_row);
    const Bytes bytes = source.slice_rows(first_row, rows).bytes;
    if (source.mapped) fetch_file_pages(bytes);
    for (int i = first_panel; i < first_panel + panels; ++i) {
      matrix->pack(i, matrix->packed + i * matrix->panel_bytes);
    }
    if (source.mapped) release_file_pages(bytes);
  }
};

}  // namespace

std::unordered_set<const Tensor*> matrices_to_pack(const Plan& plan, uint64_t budget) {
  const auto repeats = plan.repeated_matrices();
  auto experts = plan.routed_matrices();
  std::unordered_set<const Tensor*> packed;
  uint64_t total = 0;
  uint64_t room = budget;
  for (const Weights* weights : plan.linear_weights()) {
    const Tensor* matrix = &weights->matrix;
    if (repeats.contains(matrix)) continue;
    total += matrix->size();
    if (experts.contains(matrix) || matrix->size() > room) continue;
    packed.insert(matrix);
    room -= matrix->size();
  }
  if (total <= budget) packed.merge(experts);
  return packed;
}

void PanelMatrix::pack(int index, uint8_t* out) const {
  const int rows = std::min(kPanelRows, source->rows() - index * kPanelRows);
  std::vector<uint8_t> buffer;
  if (rows < kPanelRows) std::fill_n(out, panel_bytes, 0);
  family->pack(*source->format, source->read_rows(index * kPanelRows, rows, buffer), 0, rows,
               source->columns(), out);
}

void PanelMatrix::multiply(int index, Activations x, float* sums, Scratch& scratch) const {
  const int columns = source->columns();
  if (packed != nullptr) {
    return family->multiply(packed + index * panel_bytes, columns, x, sums, nullptr);
  }
  auto* panel = scratch.reserve<uint8_t>(panel_bytes);
  pack(index, panel);
  const bool has_next = !source->make_rows && index + 1 < panels;
  const size_t next_at = size_t(index + 1) * kPanelRows * source->row_bytes();
  family->multiply(panel, columns, x, sums, has_next ? &source->bytes[next_at] : nullptr);
}

PackedWeights::PackedWeights(const Plan& plan, const Kernels& kernels, ThreadPool& pool,
                             const LoadOptions& options) {
  const auto* shared = static_cast<const PackedWeights*>(options.shared.get());
  std::vector<PanelMatrix*> resident;
  size_t total = 0;
  const auto add = [&](const Tensor& source) -> PanelMatrix& {
    const bool rounds = plan.rounds_input_of(source);
    const Family& family = rounds ? *kernels.rounded_bfloat : kernels.family(*source.format);
    return matrices_[&source] = {&source, &family, family.panel_bytes(source.columns()),
                                 divide_up(source.rows(), kPanelRows)};
  };
  const auto keep = [&](PanelMatrix& matrix) {
    total += matrix.resident_bytes();
    resident.push_back(&matrix);
  };
  const auto wanted = matrices_to_pack(plan, options.budget);
  std::unordered_map<std::string, int> uses_of_key;
  for (const Weights* weights : plan.linear_weights()) {
    PanelMatrix& matrix = add(weights->matrix);
    std::string identity =
        fmt::format("{}{} ", identity_of(weights->matrix), fmt::ptr(matrix.family));
    identity += std::to_string(uses_of_key[identity]++);
    by_identity_[identity] = &matrix;
    if (shared != nullptr && shared->by_identity_.contains(identity)) {
      matrix.packed = shared->by_identity_.at(identity)->packed;
    }
    if (matrix.packed == nullptr && wanted.contains(&weights->matrix)) keep(matrix);
    for (const LowRank& term : weights->terms) {
      keep(add(term.down));
      keep(add(term.up));
    }
  }
  if (shared != nullptr) copied_ = shared->copied_;

  memory_ = Mapping::allocate(total);
  uint8_t* next = memory_.data();
  std::vector<PackingJob> jobs;
  for (PanelMatrix* matrix : resident) {
    matrix->packed = std::exchange(next, next + matrix->resident_bytes());
    const auto step = int(divide_up(kPackingJobBytes, matrix->panel_bytes));
    for (int first = 0; first < matrix->panels; first += step) {
      jobs.push_back({matrix, first, std::min(step, matrix->panels - first)});
    }
  }
  for (const auto& [repeat, first] : plan.repeated_matrices()) matrices_[repeat] = matrices_[first];
  const size_t wave = options.progress ? size_t{32} * pool.size() : jobs.size();
  for (size_t first = 0; first < jobs.size(); first += wave) {
    if (options.progress) options.progress(double(first) / double(jobs.size()));
    pool.run(int(std::min(wave, jobs.size() - first)),
             [&](int job, int /*thread*/) { jobs[first + job].run(); });
  }
  // Reading a file page maps its neighbours too, some of which a job had already released.
  for (const PanelMatrix* matrix : resident) {
    if (!matrix->source->mapped) continue;
    release_file_pages(matrix->source->bytes);
    copied_.insert(matrix->source->bytes.data());
  }
}

}  // namespace puna::cpu
