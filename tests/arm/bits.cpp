// With no arguments, checks the kernels against the reference. With MODEL KEY-TYPE VALUE-TYPE
// ID..., writes the logits of every position to stdout.
#include <cstdio>

#include "backends/check/self_test.h"
#include "base/error.h"
#include "runtime/context/context.h"

int main(int argc, char** argv) {
  using namespace puna;
  if (argc == 1) {
    const std::string isa = cpu_device().description();
    fmt::print("{}\n", isa);
    if (isa == "scalar") return 0;
    ThreadPool pool(2);
    for (const KernelCheck& check : check_kernels(cpu_device(), pool, 1)) {
      fmt::print("{}: {}\n", check.name, check.passed ? "ok" : "differs");
    }
    return 0;
  }
  const Checkpoint checkpoint = open_checkpoint(argv[1]);
  const RecordedModel model = record_model(checkpoint, Purpose::generation, {},
                                           {{find_format(argv[2]), find_format(argv[3])}});
  std::vector<Token> ids;
  for (int i = 4; i < argc; ++i) ids.push_back(std::stoi(argv[i]));
  Context context(model, {.threads = 2, .batch_size = 23});
  Sequence sequence = context.new_sequence();
  const Feed feed{&sequence, ids, int(ids.size())};
  context.decode({&feed, 1}, [](size_t /*feed*/, std::span<const float> row) {
    std::fwrite(row.data(), sizeof(float), row.size(), stdout);
  });
}
