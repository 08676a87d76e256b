#include "backends/cpu/weights.h"

#include <fmt/format.h>

#include <algorithm>

#include "backends/cpu/residence.h"
#include "base/numbers.h"

namespace puna::cpu {
namespace {

// Each is large enough to make its system calls cheap, and is all of the file that a thread holds.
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

// What a matrix goes by in any plan of its checkpoint, and the kernels that it is packed for.
std::string identity_of(const PanelMatrix& matrix) {
  const Tensor& source = *matrix.source;
  const auto& [rows, columns, is_transposed] = source.origin;
  return fmt::format("{} {} {} {} {} {} {} {} {} ", source.name, fmt::ptr(source.bytes.data()),
                     fmt::ptr(matrix.family), format_shape(source.shape), rows.first, rows.step,
                     columns.first, columns.step, is_transposed);
}

}  // namespace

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
                             const Packing& packing) {
  std::vector<PanelMatrix*> resident;
  size_t total = 0;
  const auto add = [&](const Tensor& source) -> PanelMatrix& {
    const Family& family = kernels.family(*source.format);
    return matrices_[&source] = {&source, &family, family.panel_bytes(source.columns()),
                                 divide_up(source.rows(), kPanelRows)};
  };
  const auto keep = [&](PanelMatrix& matrix) {
    total += matrix.resident_bytes();
    resident.push_back(&matrix);
  };
  const auto wanted = matrices_to_pack(plan, packing.budget);
  std::unordered_map<std::string, int> namesakes;
  for (const Weights* weights : plan.linear_weights()) {
    PanelMatrix& matrix = add(weights->matrix);
    std::string identity = identity_of(matrix);
    identity += std::to_string(namesakes[identity]++);
    by_identity_[identity] = &matrix;
    if (packing.shared != nullptr && packing.shared->by_identity_.contains(identity)) {
      matrix.packed = packing.shared->by_identity_.at(identity)->packed;
    }
    if (matrix.packed == nullptr && wanted.contains(&weights->matrix)) keep(matrix);
    for (const LowRank& term : weights->terms) {
      keep(add(term.down));
      keep(add(term.up));
    }
  }
  if (packing.shared != nullptr) copied_ = packing.shared->copied_;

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
  const size_t wave = packing.advance ? size_t{32} * pool.size() : jobs.size();
  for (size_t first = 0; first < jobs.size(); first += wave) {
    if (packing.advance) packing.advance(double(first) / double(jobs.size()));
    pool.run(int(std::min(wave, jobs.size() - first)),
             [&](int job, int /*thread*/) { jobs[first + job].run(); });
  }
  // The system maps the neighbours of each page that is read, and some of those were done already.
  for (const PanelMatrix* matrix : resident) {
    if (!matrix->source->mapped) continue;
    release_file_pages(matrix->source->bytes);
    copied_.insert(matrix->source->bytes.data());
  }
}

}  // namespace puna::cpu
