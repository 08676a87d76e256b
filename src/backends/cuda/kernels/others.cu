// All kernels but the matmuls, and the way to each.
#include "backends/cuda/kernels/around_matmul.h"
#include "backends/cuda/kernels/attention.h"
#include "backends/cuda/kernels/elementwise.h"
#include "backends/cuda/kernels/scan.h"
#include "backends/cuda/kernels/sequence_ops.h"

namespace puna::cuda {

struct RowPrograms {
  using Arguments = row::Program;
  static constexpr int kThreads = row::kMostThreads;
  static constexpr int kResidentBlocks = 2;

  template <class... Ops>
  PUNA_DEVICE static void apply_one(row::List<Ops...> /*all*/, int kind, const void* op,
                                    const row::Task& task) {
    int index = 0;
    ((kind == index++ ? row::apply(*static_cast<const Ops*>(op), task) : void()), ...);
  }

  PUNA_DEVICE static void run(const Arguments& program) {
    PUNA_SHARED float shared[row::kSharedFloats];
    const row::Task task{*at(program.step),
                         program.domain,
                         block_index() / program.parts,
                         block_index() % program.parts,
                         program.parts,
                         shared};
    if (task.row >= task.step.rows[program.domain]) return;
    for (int i = 0; i < program.count; ++i) {
      if (i > 0) barrier();
      apply_one(row::AllOps(), program.kinds[i], program.ops[i], task);
    }
  }
};

struct PrimitiveTrial {
  using Arguments = PrimitiveArguments;
  static constexpr int kThreads = kWarp;
  static constexpr int kResidentBlocks = 1;

  PUNA_DEVICE static void run(const Arguments& args) {
    PUNA_SHARED Words<4> rows[kWarp];
    const int lane = lane_index();
    const Arguments::Lane& given = at(args.lanes)[lane];
    const Words<4> a = read_once(&given.a);
    const Words<4> b = read(&given.b);
    start_copy(&rows[lane], &given.a);
    wait_for_copies();
    barrier();

    int wholes[4] = {1, 2, 3, 4};
    multiply_bytes(wholes, a, {{b[0], b[1]}});
    float floats[4] = {1, 2, 3, 4};
    multiply_halves(floats, a, {{b[0], b[1]}});
    Arguments::Results& results = at(args.results)[lane];
    PUNA_UNROLL
    for (int i = 0; i < 4; ++i) {
      results.byte_products[i] = wholes[i];
      results.half_products[i] = bits_of(floats[i]);
    }
    results.squares = load_squares<false>(&rows[lane]);
    results.transposed_squares = load_squares<true>(&rows[lane]);
    results.scalars = {{shuffle(a[0], int(b[2] % kWarp)), permute_bytes(a[0], a[1], b[3] & 0x7777),
                        uint32_t(dot_bytes(a[0], b[0], lane)),
                        pack_halves(widen_half(a[0] >> 16), widen_half(a[0]))}};
  }
};

KernelAddress find_kernel(Kernel kernel, int layout) {
  switch (kernel) {
    case Kernel::narrow_matmul: return find_narrow_matmul(layout);
    case Kernel::wide_matmul: return find_wide_matmul(layout);
    case Kernel::rows: return address_of<RowPrograms>();
    case Kernel::attention: return address_of<Attention>();
    case Kernel::scan: return address_of<Recurrence>();
    case Kernel::primitives: break;
  }
  return address_of<PrimitiveTrial>();
}

}  // namespace puna::cuda
