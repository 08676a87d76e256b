#include "backends/cuda/weights.h"

#include <fmt/format.h>

#include <algorithm>

#include "backends/cuda/tile_packer.h"
#include "base/error.h"
#include "base/numbers.h"

namespace puna::cuda {
namespace {

constexpr size_t kAlignment = 256;
// The bytes of tiles that the host packs before each upload.
constexpr size_t kWaveBytes = size_t{16} << 20;

// A bank's tiles, then its rows' factors, then its grid.
struct Extent {
  explicit Extent(const Bank& bank) {
    const Tensor& first = bank[0]->matrix;
    tiles = round_up(first.rows(), kPaddedRows) / kTileRows;
    factors_at = round_up(bank.size() * tiles * tile_words(first) * sizeof(uint32_t), kAlignment);
    const bool needs_factors =
        std::ranges::any_of(bank, [](const Weights* one) { return has_factors(one->matrix); });
    grid_at =
        factors_at +
        (needs_factors ? round_up(bank.size() * first.rows() * sizeof(float), kAlignment) : 0);
    const Grid& grid = first.format->coding.grid;
    size = grid_at + (size_t(grid.span) << grid.index_bits);
  }

  size_t tiles;  // of each matrix
  size_t factors_at;
  size_t grid_at;
  size_t size;
};

// A plan's banks, each with a key that is the same in every plan of the checkpoint.
std::vector<std::pair<std::string, Bank>> keyed_banks(const Plan& plan) {
  std::vector<std::pair<std::string, Bank>> all;
  std::map<std::string, int> uses_of_key;
  for (const auto& [role, entry] : plan.entries) {
    for (const Op& op : entry.ops) {
      for (Bank& bank : banks_of(op)) {
        std::string name = identity_of(bank.front()->matrix) + identity_of(bank.back()->matrix) +
                           std::to_string(bank.size());
        // Two matrices can be made from the same bytes in different ways.
        if (bank[0]->matrix.make_rows) name += fmt::format(" {}", uses_of_key[name]++);
        all.emplace_back(std::move(name), std::move(bank));
      }
    }
  }
  return all;
}

uint64_t bytes_not_in(const std::map<std::string, PackedBank>& present, const Plan& plan) {
  std::map<std::string, uint64_t> sizes;
  for (const auto& [name, bank] : keyed_banks(plan)) {
    if (!present.contains(name)) sizes[name] = packed_bytes(bank);
  }
  uint64_t bytes = 0;
  for (const auto& [name, size] : sizes) bytes += size;
  return bytes;
}

}  // namespace

uint64_t packed_bytes(const Bank& bank) { return round_up(Extent(bank).size, kAlignment); }

uint64_t packed_bytes(const Plan& plan) { return bytes_not_in({}, plan); }

uint64_t WeightStore::missing_bytes(const Plan& plan) const {
  const std::lock_guard lock(mutex_);
  return bytes_not_in(by_identity_, plan);
}

PackedBank WeightStore::upload(const Bank& bank, Address address, ThreadPool& pool) {
  const Tensor& first = bank[0]->matrix;
  for (const Weights* weights : bank) {
    if (weights->matrix.format == first.format) continue;
    fail<Unsupported>(
        "on a GPU a layer's experts must have one type, but {} is {} and {} is {}; use "
        "--cpu-moe",
        quote(first.name), first.format->name, quote(weights->matrix.name),
        weights->matrix.format->name);
  }
  const Extent extent(bank);
  const size_t words = tile_words(first);
  const size_t count = extent.tiles * bank.size();
  const size_t wave = std::min(count, divide_up(kWaveBytes, words * sizeof(uint32_t)));
  std::vector<uint32_t> packed(wave * words);
  std::vector<float> factors(bank.size() * first.rows() + kPaddedRows);
  for (size_t done = 0; done < count; done += wave) {
    const size_t tiles = std::min(wave, count - done);
    pool.run(int(tiles), [&](int i, int /*thread*/) {
      const size_t expert = (done + i) / extent.tiles;
      const int row = int((done + i) % extent.tiles) * kTileRows;
      const Tensor& matrix = bank[expert]->matrix;
      if (row == 0 && matrix.mapped) fetch_file_pages(matrix.bytes);
      pack_tile(matrix, row, &packed[i * words], &factors[expert * first.rows() + row]);
    });
    queue_->upload(address + done * words * sizeof(uint32_t), packed.data(),
                   tiles * words * sizeof(uint32_t));
  }
  for (const Weights* weights : bank) {
    if (weights->matrix.mapped) release_file_pages(weights->matrix.bytes);
  }

  PackedBank result{.tiles = {address}};
  if (extent.grid_at > extent.factors_at) {
    result.factors = {address + extent.factors_at};
    queue_->upload(result.factors.address, factors.data(),
                   bank.size() * first.rows() * sizeof(float));
  }
  if (const std::vector<int8_t> grid = grid_values(first.format->coding); !grid.empty()) {
    result.grid = address + extent.grid_at;
    queue_->upload(result.grid, grid.data(), grid.size());
  }
  return result;
}

PackedBanks WeightStore::load(const Plan& plan, ThreadPool& pool,
                              const std::function<void(double)>& progress) {
  const std::lock_guard lock(mutex_);
  Buffer buffer(gpu_, *queue_, bytes_not_in(by_identity_, plan), "weights");
  std::map<std::string, PackedBank> known = by_identity_;
  PackedBanks banks;
  size_t used = 0;
  for (const auto& [name, bank] : keyed_banks(plan)) {
    if (!known.contains(name)) {
      if (progress) progress(double(used) / double(buffer.size()));
      known[name] = upload(bank, buffer.address() + used, pool);
      used += packed_bytes(bank);
    }
    banks[bank[0]] = known[name];
  }
  queue_->wait();
  if (used > 0) buffers_.push_back(std::move(buffer));
  by_identity_ = std::move(known);
  return banks;
}

}  // namespace puna::cuda
