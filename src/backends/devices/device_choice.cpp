#include "backends/devices/device_choice.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/error.h"
#include "base/text.h"

namespace puna {
namespace {

template <class Number>
std::optional<Number> count_in(std::string_view text) {
  Number value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  const bool is_count = error == std::errc() && end == text.data() + text.size() && value >= 0 &&
                        std::isfinite(value);
  return is_count ? std::optional(value) : std::nullopt;
}

// The GPU's name as Device::name spells it. llama.cpp leaves out the colon.
std::optional<std::string> parse_gpu_name(std::string_view text) {
  for (const GpuBackend& backend : gpu_backends()) {
    if (!text.starts_with(backend.name)) continue;
    const std::string_view number = text.substr(backend.name.size());
    if (const auto index = count_in<int>(number.substr(number.starts_with(':') ? 1 : 0)))
      return fmt::format("{}:{}", backend.name, *index);
  }
  return std::nullopt;
}

bool is_usable(const Device* gpu) { return gpu->problem().empty(); }

// The GPUs of the back end that `name` starts with. With no name, those of the first back end that
// has a usable one, or else the preferred back end's list, which tells why.
GpuList gpus_for(std::string_view name) {
  for (const GpuBackend& backend : gpu_backends()) {
    if (!name.empty() && name.substr(0, name.find(':')) != backend.name) continue;
    GpuList list = backend.find_gpus();
    if (!name.empty() || std::ranges::any_of(list.gpus, is_usable)) return list;
  }
  return gpu_backends()[0].find_gpus();
}

[[noreturn]] void refuse_gpu(const std::string& reason) {
  fail("a GPU was asked for, but {}; --device cpu without -ngl runs on the CPU", reason);
}

// Adds the GPU of that name or, for a name with no number, all usable GPUs of a back end.
void add_gpus(std::string_view name, bool is_required, std::vector<const Device*>& chosen) {
  const auto [gpus, absence, is_faulty] = gpus_for(name);
  if (gpus.empty() && is_required) refuse_gpu(absence);
  auto wanted = gpus.begin();
  if (name.find(':') != name.npos) {
    wanted = std::ranges::find(gpus, name, &Device::name);
    if (wanted == gpus.end())
      refuse_gpu(fmt::format("there is no {}, as the last is {}", name, gpus.back()->name()));
  } else if (!is_required || std::ranges::any_of(gpus, is_usable)) {
    std::ranges::copy_if(gpus, std::back_inserter(chosen), is_usable);
    return;
  }
  const Device* gpu = chosen.emplace_back(*wanted);
  if (!is_usable(gpu))
    refuse_gpu(fmt::format("{} cannot be used: {}", gpu->name(), gpu->problem()));
}

}  // namespace

std::string gpu_name_examples(std::string_view joint) {
  std::string names;
  for (const GpuBackend& backend : gpu_backends()) names += fmt::format("{}, ", backend.name);
  return fmt::format("{0}{1} {2}:0,{2}:1", names, joint, gpu_backends()[0].name);
}

void DeviceChoice::read_names(std::string_view names) {
  const std::string lower = lower_case(names);
  gpus.clear();
  kind = lower == "cpu" || lower == "none" ? Kind::cpu
         : lower == "auto"                 ? Kind::automatic
                                           : Kind::gpus;
  if (kind != Kind::gpus) return;
  if (std::ranges::count(gpu_backends(), lower, &GpuBackend::name) > 0)
    return gpus.push_back(lower);
  for (const std::string_view word : split_at(",", lower)) {
    const std::optional<std::string> name = parse_gpu_name(word);
    if (!name) {
      fail("{} is not a device that Puna supports; give cpu, auto, {}", quote(names),
           gpu_name_examples("or a list such as"));
    }
    if (std::ranges::count(gpus, *name) > 0) fail("{} is named twice", *name);
    gpus.push_back(*name);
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

std::vector<const Device*> chosen_gpus(const DeviceChoice& choice) {
  if (choice.kind == DeviceChoice::Kind::cpu && choice.needs_gpu()) {
    fail("the device is the CPU, so no layers can go to GPUs; leave out one of the two");
  }
  if (choice.kind == DeviceChoice::Kind::gpus && choice.layers == 0) {
    fail("the device is a GPU, but it is to have no layers; leave out one of the two");
  }
  if (choice.kind == DeviceChoice::Kind::cpu || choice.layers == 0) return {};
  std::vector<const Device*> chosen;
  if (choice.gpus.empty()) add_gpus("", choice.needs_gpu(), chosen);
  for (const std::string& name : choice.gpus) add_gpus(name, true, chosen);
  if (!choice.shares.empty() && choice.shares.size() != chosen.size()) {
    fail("there are {} shares for {} GPUs; give one for each", choice.shares.size(), chosen.size());
  }
  return chosen;
}

uint64_t usable_gpu_memory(const DeviceChoice& choice) {
  uint64_t bytes = 0;
  for (const Device* gpu : chosen_gpus(choice)) bytes += gpu->usable_memory();
  return choice.memory > 0 ? std::min(bytes, choice.memory) : bytes;
}

std::string why_no_gpu() {
  const GpuList list = gpus_for("");
  if (list.is_faulty) return list.absence;
  if (list.gpus.empty()) return "";
  const Device& gpu = *list.gpus[0];
  return fmt::format("{} ({}) cannot be used: {}", gpu.name(), gpu.description(), gpu.problem());
}

}  // namespace puna
