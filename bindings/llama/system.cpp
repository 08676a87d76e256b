#include <array>

#include "metadata.h"

using namespace puna::llama;

namespace {

// Both enums start at -1.
constexpr std::array kFlashAttentionNames = {"auto", "disabled", "enabled"};
constexpr std::array kLoadModeNames = {"auto", "none", "mmap", "mlock", "mmap+mlock", "dio"};

constexpr std::array kSamplingKeys = {"general.sampling.sequence",
                                      "general.sampling.top_k",
                                      "general.sampling.top_p",
                                      "general.sampling.min_p",
                                      "general.sampling.xtc_probability",
                                      "general.sampling.xtc_threshold",
                                      "general.sampling.temp",
                                      "general.sampling.penalty_last_n",
                                      "general.sampling.penalty_repeat",
                                      "general.sampling.mirostat",
                                      "general.sampling.mirostat_tau",
                                      "general.sampling.mirostat_eta"};

const char* name_at(std::span<const char* const> names, int64_t index) {
  return index >= 0 && index < std::ssize(names) ? names[index] : nullptr;
}

std::string shard_ending(int32_t index, int32_t count) {
  return fmt::format("-{:05}-of-{:05}.gguf", int64_t{index} + 1, count);
}

}  // namespace

const char* llama_version() { return LLAMA_ABI_VERSION "-puna"; }

void llama_backend_init() {}

void llama_backend_free() {}

void llama_numa_init(ggml_numa_strategy strategy) {
  if (strategy != kNoNuma) log(kLogInfo, __func__, "Puna leaves NUMA placement to the system");
}

size_t llama_max_devices() { return 16; }

size_t llama_max_parallel_sequences() { return 256; }

size_t llama_max_tensor_buft_overrides() { return 4096; }

bool llama_supports_mmap() { return true; }

bool llama_supports_mlock() { return true; }

bool llama_supports_gpu_offload() {
  return guarded(false, [] { return this_system().gpus > 0; });
}

bool llama_supports_rpc() { return false; }

const char* llama_print_system_info() {
  return guarded("", [] {
    static const std::string text =
        fmt::format("CPU : PUNA = {} | ISA = {} | ", puna_version(), this_system().isa);
    return text.c_str();
  });
}

const char* llama_flash_attn_type_name(llama_flash_attn_type type) {
  return name_at(kFlashAttentionNames, int64_t{type} + 1);
}

const char* llama_load_mode_name(llama_load_mode mode) {
  return name_at(kLoadModeNames, int64_t{mode} + 1);
}

llama_load_mode llama_load_mode_from_str(const char* name) {
  return guarded(kUsualLoad, [&] {
    const std::string_view given = &required(name, "the name");
    for (size_t i = 0; i < kLoadModeNames.size(); ++i) {
      if (given == kLoadModeNames[i]) return llama_load_mode(int(i) - 1);
    }
    fail("there is no load mode '{}'", given);
  });
}

const char* llama_model_meta_key_str(llama_model_meta_key key) {
  return name_at(kSamplingKeys, key);
}

int32_t llama_split_path(char* buffer, size_t capacity, const char* prefix, int32_t index,
                         int32_t count) {
  return guarded(0, [&] {
    const std::string path = &required(prefix, "the prefix") + shard_ending(index, count);
    const int32_t size = copy_text(path, buffer, capacity);
    return path.size() < capacity ? size : 0;
  });
}

int32_t llama_split_prefix(char* buffer, size_t capacity, const char* path, int32_t index,
                           int32_t count) {
  return guarded(0, [&] {
    const std::string whole = &required(path, "the path");
    const std::string ending = shard_ending(index, count);
    if (!whole.ends_with(ending)) return 0;
    return copy_text(whole.substr(0, whole.size() - ending.size()), buffer, capacity);
  });
}
