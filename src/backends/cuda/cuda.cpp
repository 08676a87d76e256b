#include "backends/cuda/cuda.h"

#include <bit>

#include "backends/cuda/step_image.h"
#include "base/error.h"
#include "base/portable_math.h"

namespace puna::cuda {
namespace {

constexpr size_t kMostGraphs = 128;
constexpr size_t kMostPinnedBytes = size_t{64} << 20;
// With at most this many rows, attention gives each page its own block (split-K), if there is room
// for the partial results.
constexpr int kMostSplitRows = 64;
size_t room_for_parts(const Gpu& gpu) { return std::bit_floor(gpu.memory / 64); }

// Rounds a count up to the size that a CUDA graph is recorded for, so that few graphs serve all
// steps.
int bucket_of(int count) {
  if (count <= kWideTokens) return count == 0 ? 0 : int(std::bit_ceil(unsigned(count)));
  return round_up(count, std::max<int>(kWideTokens, int(std::bit_floor(unsigned(count))) / 8));
}

// What an entry needs of the step's scratch, for each row and each page of the longest sequence.
struct ScratchRates {
  ScratchRates(const Plan& plan, const Entry& entry) {
    for (const Op& op : entry.ops) {
      if (const auto* attend = std::get_if<Attend>(&op.kind)) {
        const size_t width = plan.caches[attend->cache].value_width;
        parts =
            std::max(parts, sizeof(float) * (plan.values[op.output].width / width) * (width + 2));
      } else if (const auto* index = std::get_if<IndexTopK>(&op.kind)) {
        scores = std::max(scores, sizeof(float) * divide_up(kPageCells, index->block_cells));
      }
      has_scan = has_scan || std::holds_alternative<Scan>(op.kind);
    }
  }

  size_t parts = 0;
  size_t scores = 0;
  bool has_scan = false;
};

class CudaBackend final : public Backend {
 public:
  CudaBackend(const Plan& plan, const Gpu& gpu, ThreadPool& pool,
              std::shared_ptr<WeightStore> store)
      : plan_(plan),
        gpu_(gpu),
        pool_(pool),
        store_(std::move(store)),
        banks_(store_->load(plan, pool, {})),
        queue_(open_queue(gpu)),
        constants_(gpu, queue_.get()),
        pages_(plan, gpu, *queue_) {
    // Lowering uploads the constants, so a plan that cannot run fails at load.
    for (const auto& [role, entry] : plan.entries) lower({role, 1, 1, 1});
  }

  // A step is soon over, so it can be cancelled only before it starts.
  bool run(const Step& step, std::span<float> result) override {
    const portable::FloatMode float_mode;
    const Entry& entry = plan_.entries.at(step.role);
    PUNA_ASSERT(result.size() == step.outputs.size() * plan_.result_width(step.role));
    if (step.is_cancelled()) return false;
    pages_.begin(step);
    if (step.tokens.empty()) return true;
    image_.make(plan_, step, pages_, pool_);

    const ScratchRates rates(plan_, entry);
    const size_t row_pages = step.tokens.size() * image_.data().most_pages;
    const int saved = step.saved != nullptr ? saved_width(plan_, entry) : 0;
    const StepShape shape{.role = step.role,
                          .tokens = bucket_of(step.rows(Rows::tokens)),
                          .outputs = bucket_of(step.rows(Rows::outputs)),
                          .sequences = rates.has_scan ? bucket_of(image_.data().sequence_count) : 0,
                          .saves = saved > 0,
                          .splits_attention = step.tokens.size() <= kMostSplitRows &&
                                              image_.data().most_pages > 1 &&
                                              row_pages * rates.parts <= room_for_parts(gpu_)};
    const size_t scratch =
        row_pages * std::max(rates.scores, shape.splits_attention ? rates.parts : 0);
    if (scratch > scratch_.size()) replace(scratch_, std::bit_ceil(scratch));
    if (image_.size() > area(Area::step).size()) {
      graphs_.clear();
      replace(area(Area::step), image_.size() + image_.size() / 2);
    }
    Graph& graph = graph_for(shape);

    const Address image = area(Area::step).address();
    queue_->upload(image, image_.bytes_for(image, scratch_.address()), image_.size());
    graph.start();
    if (!result.empty()) download_result(result, step.rows(Rows::outputs));
    if (saved > 0) download_saved(step, saved);
    queue_->wait();
    return true;
  }

  PageMemory& pages() override { return pages_; }

 private:
  Buffer& area(Area which) { return areas_[size_t(which)]; }

  void replace(Buffer& buffer, size_t size) {
    buffer = {};
    buffer = Buffer(gpu_, *queue_, size, "working memory");
  }

  Lowering lower(const StepShape& shape) {
    Resources resources{plan_, gpu_.multiprocessors, constants_, &banks_};
    std::ranges::transform(areas_, resources.areas.begin(), &Buffer::address);
    return {resources, shape};
  }

  Graph& graph_for(const StepShape& shape) {
    if (const auto found = graphs_.find(shape); found != graphs_.end()) return *found->second;
    if (graphs_.size() == kMostGraphs) graphs_.clear();
    const std::array sizes = lower(shape).sizes;
    for (size_t i = 0; i < kAreas; ++i) {
      if (sizes[i] <= areas_[i].size()) continue;
      graphs_.clear();  // the graphs hold the area's old address
      replace(areas_[i], sizes[i]);
    }
    auto graph = queue_->record(lower(shape).launches);
    return *(graphs_[shape] = std::move(graph));
  }

  // Downloads into pinned memory, so that threads can share the copy that the driver would do on
  // one.
  void download_result(std::span<float> result, int rows) {
    const size_t size = result.size_bytes();
    auto* pinned = static_cast<float*>(
        size <= kMostPinnedBytes ? queue_->pinned(std::bit_ceil(size)) : nullptr);
    queue_->download(pinned != nullptr ? pinned : result.data(), area(Area::result).address(),
                     size);
    const size_t width = result.size() / rows;
    pool_.run(pinned != nullptr ? rows : 0, [&](int row, int /*thread*/) {
      std::copy_n(pinned + row * width, width, &result[row * width]);
    });
  }

  void download_saved(const Step& step, size_t width) {
    std::vector<float> rows(step.tokens.size() * width);
    queue_->download(rows.data(), area(Area::saved).address(), rows.size() * sizeof(float));
    const size_t stride = plan_.entries.at(Role::replay).embedding_width;
    for (size_t row = 0; row < step.tokens.size(); ++row) {
      std::copy_n(&rows[row * width], width, step.saved + row * stride);
    }
  }

  const Plan& plan_;
  const Gpu& gpu_;
  ThreadPool& pool_;
  std::shared_ptr<WeightStore> store_;
  PackedBanks banks_;
  std::unique_ptr<Queue> queue_;
  Constants constants_;
  Pages pages_;
  std::array<Buffer, kAreas> areas_;
  Buffer scratch_;
  std::map<StepShape, std::unique_ptr<Graph>> graphs_;
  StepImage image_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(const Plan& plan, const Gpu& gpu, ThreadPool& pool,
                                      std::shared_ptr<WeightStore> store) {
  return std::make_unique<CudaBackend>(plan, gpu, pool, std::move(store));
}

uint64_t working_bytes(const Plan& plan, const Gpu& gpu, int tokens, int context_size) {
  Constants constants(gpu, nullptr);
  const Resources resources{plan, gpu.multiprocessors, constants};
  const int rows = bucket_of(tokens);
  const size_t pages = divide_up(context_size, kPageCells);
  std::array<size_t, kAreas> sizes = {};
  size_t scratch = 0;
  for (const auto& [role, entry] : plan.entries) {
    // Only steps that verify draft tokens are saved or replayed, and those are small.
    const int few = std::min(rows, kMostSplitRows);
    const int most = named_role(role) == Role::replay ? few : rows;
    for (const StepShape shape : {StepShape{role, most, most, 1}, {role, few, few, 1, true}}) {
      const Lowering lowering(resources, shape);
      for (size_t i = 0; i < kAreas; ++i) sizes[i] = std::max(sizes[i], lowering.sizes[i]);
    }
    const ScratchRates rates(plan, entry);
    scratch = std::max({scratch, tokens * pages * rates.scores,
                        std::min(few * pages * rates.parts, room_for_parts(gpu))});
  }
  sizes[size_t(Area::step)] += sizes[size_t(Area::step)] / 2;
  uint64_t bytes = constants.bytes() + allocated_bytes(scratch == 0 ? 0 : std::bit_ceil(scratch));
  for (const size_t size : sizes) bytes += allocated_bytes(size);
  return bytes;
}

}  // namespace puna::cuda
