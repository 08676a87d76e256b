#include "runtime/placement/device_choice.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "backends/cuda/driver.h"
#include "base/error.h"

namespace puna {
namespace {

std::vector<std::string_view> split_at(std::string_view separators, std::string_view text) {
  std::vector<std::string_view> words;
  for (size_t start = 0, end = 0; start <= text.size(); start = end + 1) {
    end = std::min(text.size(), text.find_first_of(separators, start));
    words.push_back(text.substr(start, end - start));
  }
  return words;
}

template <class Number>
std::optional<Number> count_in(std::string_view text) {
  Number value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  const bool is_count = error == std::errc() && end == text.data() + text.size() && value >= 0 &&
                        std::isfinite(value);
  return is_count ? std::optional(value) : std::nullopt;
}

}  // namespace

void DeviceChoice::read_names(std::string_view names) {
  std::string lower(names);
  for (char& letter : lower) letter = char(std::tolower(uint8_t(letter)));
  gpus.clear();
  kind = lower == "cpu" || lower == "none" ? Kind::cpu
         : lower == "auto"                 ? Kind::automatic
                                           : Kind::gpus;
  if (kind != Kind::gpus || lower == "cuda") return;
  for (const std::string_view name : split_at(",", lower)) {
    // llama.cpp has no colon.
    const std::optional<int> index =
        name.starts_with("cuda") ? count_in<int>(name.substr(name.starts_with("cuda:") ? 5 : 4))
                                 : std::nullopt;
    if (!index) {
      fail(
          "{} is not a device that Puna supports; give cpu, auto, cuda, or a list such as "
          "cuda:0,cuda:1",
          quote(names));
    }
    if (std::ranges::count(gpus, *index) > 0) fail("cuda:{} is named twice", *index);
    gpus.push_back(*index);
  }
}

void DeviceChoice::read_shares(std::string_view numbers) {
  shares.clear();
  for (const std::string_view word : split_at(",/", numbers)) {
    shares.push_back(count_in<double>(word).value_or(-1));
  }
  if (std::ranges::min(shares) < 0 || std::ranges::max(shares) == 0) {
    fail("{} is not a share for each GPU, such as 3,1", quote(numbers));
  }
}

bool DeviceChoice::needs_gpu() const {
  return kind == Kind::gpus || (layers != 0 && (layers.has_value() || !shares.empty()));
}

std::vector<const cuda::Gpu*> chosen_gpus(const DeviceChoice& choice) {
  if (choice.kind == DeviceChoice::Kind::cpu && choice.needs_gpu()) {
    fail("the device is the CPU, so no layers can go to GPUs; leave out one of the two");
  }
  if (choice.kind == DeviceChoice::Kind::gpus && choice.layers == 0) {
    fail("the device is a GPU, but it is to have no layers; leave out one of the two");
  }
  if (choice.kind == DeviceChoice::Kind::cpu || choice.layers == 0) return {};
  const cuda::Inventory& inventory = cuda::inventory();
  const auto refuse = [](const std::string& reason) {
    fail("a GPU was asked for, but {}; --device cpu without -ngl runs on the CPU", reason);
  };
  if (inventory.gpus.empty() && choice.needs_gpu()) refuse(inventory.absence);
  std::vector<const cuda::Gpu*> chosen;
  for (const int index : choice.gpus) {
    if (index >= std::ssize(inventory.gpus)) {
      refuse(fmt::format("there is no cuda:{}, as the last is cuda:{}", index,
                         inventory.gpus.size() - 1));
    }
    chosen.push_back(&inventory.gpus[index]);
  }
  for (const cuda::Gpu& gpu : inventory.gpus) {
    if (choice.gpus.empty() && gpu.problem.empty()) chosen.push_back(&gpu);
  }
  if (chosen.empty() && choice.needs_gpu()) chosen.push_back(inventory.gpus.data());
  for (const cuda::Gpu* gpu : chosen) {
    if (!gpu->problem.empty())
      refuse(fmt::format("{} cannot be used: {}", device_name(*gpu), gpu->problem));
  }
  if (!choice.shares.empty() && choice.shares.size() != chosen.size()) {
    fail("there are {} shares for {} GPUs; give one for each", choice.shares.size(), chosen.size());
  }
  return chosen;
}

uint64_t usable_memory(const cuda::Gpu& gpu) {
  // For the driver's own needs, such as code and graphs, and for a desktop's.
  const uint64_t margin = std::min(gpu.memory / 16, uint64_t{512} << 20);
  return std::max(cuda::free_memory(gpu), margin) - margin;
}

uint64_t usable_gpu_memory(const DeviceChoice& choice) {
  uint64_t bytes = 0;
  for (const cuda::Gpu* gpu : chosen_gpus(choice)) bytes += usable_memory(*gpu);
  return choice.memory > 0 ? std::min(bytes, choice.memory) : bytes;
}

std::string device_name(const cuda::Gpu& gpu) { return fmt::format("cuda:{}", gpu.index); }

}  // namespace puna
