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
  size_t node;  // which of the matrix's shares

  void run() const {
    const Tensor& source = *matrix->source;
    const int first_row = first_panel * kPanelRows;
    const int rows = std::min(panels * kPanelRows, source.rows() - first_row);
    const Bytes bytes = source.slice_rows(first_row, rows).bytes;
    if (source.mapped) fetch_file_pages(bytes);
    for (int i = first_panel; i < first_panel + panels; ++i) {
      matrix->pack(i, matrix->packed_panel(i));
    }
    if (source.mapped) release_file_pages(bytes);
  }
};

// The pool's threads, with one group for each NUMA node.
std::vector<ThreadGroup> nodes_of(const ThreadPool& pool) {
  std::vector<ThreadGroup> nodes;
  for (const ThreadGroup& group : pool.groups()) {
    if (nodes.empty() || nodes.back().node != group.node) nodes.push_back({0, group.node});
    nodes.back().threads += group.threads;
  }
  return nodes;
}

// Each node gets the panels that its threads would start with, were the matrix a job by itself.
std::vector<PanelMatrix::Share> shares_of(int panels, std::span<const ThreadGroup> nodes,
                                          const ThreadPool& pool) {
  std::vector<PanelMatrix::Share> shares;
  int thread = 0;
  for (const ThreadGroup& node : nodes) {
    shares.push_back(
        {pool.first_item(panels, thread), pool.first_item(panels, thread + node.threads)});
    thread += node.threads;
  }
  return shares;
}

// Gives the matrices' shares in one node their addresses, in a mapping of their own.
Mapping allocate_shares(std::span<PanelMatrix* const> matrices, size_t node) {
  const auto bytes_of = [&](const PanelMatrix* matrix) {
    return round_up(matrix->shares[node].panels() * matrix->panel_bytes, size_t{64});
  };
  size_t total = 0;
  for (const PanelMatrix* matrix : matrices) total += bytes_of(matrix);
  Mapping memory = Mapping::allocate(total);
  uint8_t* next = memory.data();
  for (PanelMatrix* matrix : matrices) {
    matrix->shares[node].packed = std::exchange(next, next + bytes_of(matrix));
  }
  return memory;
}

std::vector<PackingJob> packing_jobs(std::span<PanelMatrix* const> matrices) {
  std::vector<PackingJob> jobs;
  for (const PanelMatrix* matrix : matrices) {
    const auto step = int(divide_up(kPackingJobBytes, matrix->panel_bytes));
    for (size_t node = 0; node < matrix->shares.size(); ++node) {
      const PanelMatrix::Share& share = matrix->shares[node];
      for (int first = share.first; first < share.end; first += step) {
        jobs.push_back({matrix, first, std::min(step, share.end - first), node});
      }
    }
  }
  return jobs;
}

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

uint8_t* PanelMatrix::packed_panel(int index) const {
  const Share* share = shares.data();
  while (index >= share->end) ++share;
  return share->packed + (index - share->first) * panel_bytes;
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
  if (is_packed()) return family->multiply(packed_panel(index), columns, x, sums, nullptr);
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
  const std::vector<ThreadGroup> nodes = nodes_of(pool);
  const auto add = [&](const Tensor& source, bool rounds = false) -> PanelMatrix& {
    const Family& family = rounds ? *kernels.rounded_bfloat : kernels.family(*source.format);
    const int panels = divide_up(source.rows(), kPanelRows);
    return matrices_[&source] = {&source, &family, family.panel_bytes(source.columns()), panels,
                                 shares_of(panels, nodes, pool)};
  };
  const auto wanted = matrices_to_pack(plan, options.budget);
  std::unordered_map<std::string, int> uses_of_key;
  for (const Weights* weights : plan.linear_weights()) {
    PanelMatrix& matrix = add(weights->matrix, plan.rounds_input_of(weights->matrix));
    std::string identity =
        fmt::format("{}{} ", identity_of(weights->matrix), fmt::ptr(matrix.family));
    identity += std::to_string(uses_of_key[identity]++);
    by_identity_[identity] = &matrix;
    if (shared != nullptr && shared->by_identity_.contains(identity)) {
      const PanelMatrix& loaded = *shared->by_identity_.at(identity);
      if (loaded.is_packed()) matrix.shares = loaded.shares;
    }
    if (!matrix.is_packed() && wanted.contains(&weights->matrix)) resident.push_back(&matrix);
    for (const LowRank& term : weights->terms) {
      resident.push_back(&add(term.down));
      resident.push_back(&add(term.up));
    }
  }
  if (shared != nullptr) copied_ = shared->copied_;

  for (size_t node = 0; node < nodes.size(); ++node) {
    memory_.push_back(allocate_shares(resident, node));
    if (nodes.size() > 1) prefer_node(memory_.back(), nodes[node].node);
  }
  std::vector<PackingJob> jobs = packing_jobs(resident);
  for (const auto& [repeat, first] : plan.repeated_matrices()) matrices_[repeat] = matrices_[first];
  const size_t wave = options.progress ? size_t{32} * pool.size() : jobs.size();
  for (size_t first = 0; first < jobs.size(); first += wave) {
    if (options.progress) options.progress(double(first) / double(jobs.size()));
    const auto own = std::span(jobs).subspan(first, std::min(wave, jobs.size() - first));
    // A node's threads write its pages, which also places them where a container forbids mbind.
    std::ranges::stable_sort(own, {}, &PackingJob::node);
    pool.run(int(own.size()), [&](int job, int /*thread*/) { own[job].run(); });
  }
  // Reading a file page maps its neighbours too, some of which a job had already released.
  for (const PanelMatrix* matrix : resident) {
    if (!matrix->source->mapped) continue;
    release_file_pages(matrix->source->bytes);
    copied_.insert(matrix->source->bytes.data());
  }
}

void PackedWeights::lock_in_memory() const {
  for (const Mapping& memory : memory_) lock_pages(memory.bytes());
}

}  // namespace puna::cpu
