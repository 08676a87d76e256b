#pragma once

#include <utility>

#include "backends/cuda/kernels/k_block.h"

namespace puna::cuda {

// A warp multiplies a tile by 8 tokens or, if it is wide, two tiles by 32. Weights go from memory
// straight to registers. Each sum has the same terms in the same order in every form.
template <int kLayoutIndex, bool kIsWide>
struct Matmul {
  static constexpr TileLayout kLayout = kLayouts[kLayoutIndex];
  using Arguments = MatmulArguments;
  using Chunk = std::conditional_t<kLayout.is_integer(), CodeChunk, HalfChunk>;
  static constexpr int kThreads = kMatmulThreads;
  static constexpr int kResidentBlocks = kIsWide ? 2 : 3;

  static constexpr int kTiles = kIsWide ? 2 : 1;
  static constexpr int kRows = kTiles * kTileRows;
  static constexpr int kTokens = kIsWide ? kWideTokens : kNarrowTokens;
  static constexpr int kOctets = kTokens / 8;
  static constexpr int kChunks = kLayout.chunks;
  static constexpr int kGroups = kLayout.chunk_groups;
  static constexpr int kKBlockWords = kLayout.k_block_words();
  static constexpr bool kHasMinimum = kLayout.has_minimum;
  static constexpr bool kHasPairs = kLayout.storage == Storage::half_pairs;
  // Decode speed depends on the bytes in flight, so a warp prefetches some 4 kB ahead.
  static constexpr int kAhead = divide_up(1024, kTiles* kKBlockWords);

  using Sums = float[kTiles][kOctets][4];

  // The token whose activations a lane reads. Lanes past the last token read the last.
  struct Reader {
    int lane;
    int member;
  };

  PUNA_DEVICE static void add_chunk(const KBlock<kLayoutIndex> (&weights)[kTiles], int chunk,
                                    const CodeChunk* activations, Reader reader, Address grid,
                                    Sums& sums) {
    // A sum that starts from these bits is its float plus kOffset, with no conversion.
    constexpr int kSeed = 0x4B400000;
    constexpr float kOffset = 0x1.8p23F;
    PUNA_UNROLL
    for (int octet = 0; octet < kOctets; ++octet) {
      const CodeChunk& own = activations[octet];
      const Words<2> codes = read(&own.codes[reader.lane]);
      const Words<4> scales = read(&own.scales[reader.member]);
      const Words<4> code_sums =
          kHasMinimum && kGroups == 2 ? read(&own.half_sums[reader.member]) : scales;
      PUNA_UNROLL
      for (int group = 0; group < kGroups; ++group) {
        const bool is_in_group = kGroups == 1 || lane_index() % 4 / 2 == group;
        PUNA_UNROLL
        for (int tile = 0; tile < kTiles; ++tile) {
          int wholes[4] = {kSeed, kSeed, kSeed, kSeed};
          multiply_bytes(wholes, weights[tile].bytes(chunk, grid),
                         is_in_group ? codes : Words<2>{});
          PUNA_UNROLL
          for (int i = 0; i < 4; ++i) {
            float& sum = sums[tile][octet][i];
            const float scale = weights[tile].scale(chunk * kGroups + group, i / 2, 0);
            // A scale has few enough bits for its product with kOffset to be exact.
            const float product = fmaf(as_float(wholes[i]), scale, -kOffset * scale);
            sum = fmaf(product, as_float(scales[i % 2]), sum);
            if constexpr (kHasMinimum) {
              sum = fmaf(-weights[tile].scale(chunk * kGroups + group, i / 2, 1),
                         as_float(code_sums[(kGroups == 1 ? 2 : 2 * group) + i % 2]), sum);
            }
          }
        }
      }
    }
  }

  PUNA_DEVICE static void add_chunk(const KBlock<kLayoutIndex> (&weights)[kTiles], int chunk,
                                    const HalfChunk* activations, Reader reader, Address /*grid*/,
                                    Sums& sums) {
    PUNA_UNROLL
    for (int octet = 0; octet < kOctets; ++octet) {
      const HalfChunk& own = activations[octet];
      const Words<4> halves = read(&own.halves[reader.lane]);
      const Words<4> rests = kHasPairs ? read(&own.rests[reader.lane]) : halves;
      const Words<4> scales = read(&own.scales[reader.member]);
      PUNA_UNROLL
      for (int tile = 0; tile < kTiles; ++tile) {
        float products[4] = {};
        const auto add = [&](int first_part, const Words<4>& columns) {
          multiply_halves(products, weights[tile].halves(chunk, first_part),
                          {{columns[0], columns[1]}});
          multiply_halves(products, weights[tile].halves(chunk, first_part + 1),
                          {{columns[2], columns[3]}});
        };
        if constexpr (kHasPairs) {
          add(0, rests);
          add(2, halves);
        }
        add(0, halves);
        PUNA_UNROLL
        for (int i = 0; i < 4; ++i) {
          sums[tile][octet][i] = fmaf(products[i], as_float(scales[i % 2]), sums[tile][octet][i]);
        }
      }
    }
  }

  PUNA_DEVICE static void add_k_block(const Arguments& args, const uint32_t* words,
                                      const Chunk* activations, Reader reader, Sums& sums) {
    KBlock<kLayoutIndex> weights[kTiles];
    PUNA_UNROLL
    for (int tile = 0; tile < kTiles; ++tile) {
      weights[tile].load(words + size_t(tile) * args.k_blocks * kKBlockWords);
    }
    PUNA_UNROLL
    for (int chunk = 0; chunk < kChunks; ++chunk) {
      add_chunk(weights, chunk, activations + chunk * kOctets, reader, args.grid, sums);
    }
  }

  PUNA_DEVICE static void store(const Arguments& args, const Arguments::Matrix& matrix, int expert,
                                int place, int row, float total) {
    const size_t in_bank = size_t(expert) * matrix.rows + row;
    if (matrix.factors) total *= at(matrix.factors)[in_bank];
    if (matrix.bias) total += at(matrix.bias)[in_bank];
    if (matrix.residual.data) total += row_of(matrix.residual, place)[row];
    const int pair = args.experts ? at(args.pairs)[place] : place;
    row_of(matrix.out, pair / args.slots)[pair % args.slots * matrix.rows + row] = total;
  }

  PUNA_DEVICE static void run(const Arguments& args) {
    // Four more than the rows, so that a warp's stores go to different banks.
    PUNA_SHARED float totals[kSegments][kTokens][kRows + 4];

    const int batch = block_index() % args.batches;
    int block = block_index() / args.batches;
    int index = 0;
    while (block >= args.matrices[index].blocks) block -= args.matrices[index++].blocks;
    const Arguments::Matrix& matrix = args.matrices[index];
    const auto plain_count = [&] {
      return least(kTokens, at(args.step)->rows[args.domain] - batch * kTokens);
    };
    // A single narrow batch is never empty, so its weights are prefetched before its size is read.
    ExpertBatch own = {0, 1};
    if (args.experts) {
      own = at(args.experts)[batch];
    } else if (kIsWide) {
      own.count = plain_count();
    }
    if (own.count <= 0) return;

    const int warp = warp_index();
    const int quad = lane_index() / 4;
    const int member = lane_index() % 4;
    const int first_row = (args.splits ? block : block * kSegments + warp) * kRows;
    const size_t first_tile =
        (size_t(own.expert) * round_up(matrix.rows, kPaddedRows) + first_row) / kTileRows;
    const int length = divide_up(args.k_blocks, kSegments);
    const int begin = args.splits ? warp * length : 0;
    const int end = first_row >= matrix.rows ? 0
                    : args.splits            ? least(begin + length, args.k_blocks)
                                             : args.k_blocks;
    const uint32_t* tiles = at(matrix.tiles) + first_tile * args.k_blocks * kKBlockWords;
    const Chunk* activations =
        at(Pointer<const Chunk>{args.activations}) + size_t(batch) * args.chunks * kOctets;
    const auto ask_for = [&](int k_block, int count) {
      for (int tile = 0; tile < kTiles && k_block < end; ++tile) {
        prefetch(tiles + (size_t(tile) * args.k_blocks + k_block) * kKBlockWords,
                 least(count, end - k_block) * kKBlockWords);
      }
    };
    ask_for(begin, kAhead);
    if (!kIsWide && !args.experts) own.count = plain_count();
    const Reader reader = kIsWide ? Reader{lane_index(), member}
                                  : Reader{4 * least(quad, own.count - 1) + member,
                                           least(member, (own.count - 1) / 2)};
    for (int first = begin; first < end; first += length) {
      Sums sums = {};
      for (int k_block = first; k_block < least(first + length, end); ++k_block) {
        ask_for(k_block + kAhead, 1);
        add_k_block(args, tiles + size_t(k_block) * kKBlockWords,
                    activations + k_block * kChunks * kOctets, reader, sums);
      }
      PUNA_UNROLL
      for (int i = 0; i < kTiles * kOctets * 4; ++i) {
        const int tile = i / (4 * kOctets);
        const int octet = i / 4 % kOctets;
        float& total =
            totals[warp][8 * octet + 2 * member + i % 2][kTileRows * tile + quad + i / 2 % 2 * 8];
        total = first == begin ? sums[tile][octet][i % 4] : total + sums[tile][octet][i % 4];
      }
    }
    barrier();

    const int segments = args.splits ? divide_up(args.k_blocks, length) : 1;
    for (int i = args.splits ? thread_index() : lane_index(); i < own.count * kRows;
         i += args.splits ? kThreads : kWarp) {
      const int token = i / kRows;
      const int row = i % kRows;
      if (first_row + row >= matrix.rows) continue;
      float total = totals[args.splits ? 0 : warp][token][row];
      for (int segment = 1; segment < segments; ++segment) total += totals[segment][token][row];
      store(args, matrix, own.expert, batch * kTokens + token, first_row + row, total);
    }
  }
};

template <bool kIsWide, int... kIndices>
KernelAddress find_matmul(int layout, std::integer_sequence<int, kIndices...> /*all*/) {
  const KernelAddress all[] = {address_of<Matmul<kIndices, kIsWide>>()...};
  return all[layout];
}

}  // namespace puna::cuda
