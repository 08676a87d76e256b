#include "api/library.h"
#include "cuda/emulator/emulator.h"
#include "llama/llama_types.h"
// The types must come first.
#include "llama/llama_functions.h"

namespace puna {
namespace {

using cuda::emulator::usage_of;
using ::testing::FloatNear;
using ::testing::Pointwise;

using LibraryOnGpus = Library;

TEST_F(LibraryOnGpus, StateMovesBetweenDevices) {
  const Tokens first = random_tokens(70);
  const Tokens next = random_tokens(3, 2);
  const int launches = usage_of(0).launches;
  add(context, first);
  EXPECT_GT(usage_of(0).launches, launches);
  std::string state = save(context);
  const Floats expected = add(context, next);
  for (const puna_model_options& options :
       {puna_model_options{.devices = "cpu"}, {.gpu_layers = 2}, {.gpu_shares = "0,1,1"}}) {
    const auto other = context_of(load(path, options));
    EXPECT_OK(puna_state_restore(other.get(), PUNA_ALL, state.data(), state.size(), nullptr));
    state = save(other);
    EXPECT_THAT(add(other, next), Pointwise(FloatNear(0.01F), expected));
  }
  EXPECT_OK(puna_state_restore(context.get(), PUNA_ALL, state.data(), state.size(), nullptr));
  EXPECT_EQ(add(context, next), expected);
}

TEST_F(LibraryOnGpus, LlamaParametersPlaceTheModel) {
  const auto used_gpus = [&](const llama_model_params& params) {
    const std::array before = {usage_of(0).bytes, usage_of(1).bytes, usage_of(2).bytes};
    const Owned<llama_model> loaded(llama_model_load_from_file(path.c_str(), params),
                                    llama_model_free);
    EXPECT_NE(loaded, nullptr);
    std::string used;
    for (int gpu = 0; gpu < 3; ++gpu) used += usage_of(gpu).bytes > before[gpu] ? 'x' : '-';
    return used;
  };
  EXPECT_TRUE(llama_supports_gpu_offload());
  llama_model_params params = llama_model_default_params();
  EXPECT_EQ(used_gpus(params), "x--");
  const float shares[16] = {0, 1, 1};
  params.tensor_split = shares;
  EXPECT_EQ(used_gpus(params), "-xx");
  params.split_mode = kNoSplit;
  params.main_gpu = 2;
  EXPECT_EQ(used_gpus(params), "--x");
  params.n_gpu_layers = 0;
  EXPECT_EQ(used_gpus(params), "---");
}

}  // namespace
}  // namespace puna
