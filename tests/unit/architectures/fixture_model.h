#pragma once

#include <algorithm>
#include <deque>
#include <random>

#include "base/json.h"
#include "models/registry.h"
#include "support/testing.h"
#include "weights/checkpoint/json_settings.h"

namespace puna {

inline std::vector<Path> fixtures() {
  std::vector<Path> all;
  for (const auto& entry : std::filesystem::directory_iterator(PUNA_TEST_DATA "/models")) {
    if (entry.path().extension() == ".json") all.push_back(entry.path());
  }
  std::sort(all.begin(), all.end());
  return all;
}

// The fixture's settings and shapes, with other random weights.
class FixtureModel {
 public:
  explicit FixtureModel(const Path& path, unsigned seed = 1, const PlanOptions& options = {})
      : random_(seed) {
    const Json fixture = read_json_object(path);
    checkpoint_.is_folder = fixture.contains("config");
    Json settings = fixture.value("config", Json::object());
    const Json keys = fixture.value("keys", Json::object());
    for (const auto& key : keys.items()) {
      const Json& typed = key.value();
      settings[key.key()] = typed[1];
      if (typed[0].size() < 2 || typed[0][1] != "BOOL") continue;
      for (Json& flag : settings[key.key()]) flag = flag.get<bool>() ? 1 : 0;
    }
    const TemporaryFolder folder;
    checkpoint_.metadata = read_json_settings(folder.write("config.json", settings.dump()));
    for (const auto& tensor : fixture["shapes"].items()) {
      add(tensor.key(), tensor.value(), fixture["values"]);
    }
    recorded = record_model(checkpoint_, Purpose::generation, {}, options);
  }

  RecordedModel recorded;

 private:
  template <class T>
  void store(Tensor tensor, const std::vector<T>& values) {
    const auto* bytes = reinterpret_cast<const uint8_t*>(values.data());
    tensor.bytes = storage_.emplace_back(bytes, bytes + values.size() * sizeof(T));
    checkpoint_.tensors.emplace(tensor.name, tensor);
  }

  static void flatten(const Json& nested, Json& flat) {
    if (!nested.is_array()) return flat.push_back(nested);
    for (const Json& part : nested) flatten(part, flat);
  }

  void add(const std::string& name, const Shape& shape, const Json& kept) {
    Tensor tensor{name, &kF32, shape};
    if (!kept.contains(name)) {
      std::vector<float> values(tensor.weights());
      for (float& value : values) value = float(random_() % 1001) / 2000 - 0.25F;
      return store(tensor, values);
    }
    Json flat = Json::array();
    flatten(kept[name], flat);
    if (flat[0].is_number_float()) return store(tensor, flat.get<std::vector<float>>());
    tensor.format = find_format("I64");
    store(tensor, flat.get<std::vector<int64_t>>());
  }

  Checkpoint checkpoint_;
  std::deque<std::vector<uint8_t>> storage_;
  std::mt19937 random_;
};

class EveryArchitecture : public ::testing::TestWithParam<Path> {};

inline std::string fixture_name(const ::testing::TestParamInfo<Path>& test) {
  std::string name = test.param.stem();
  std::ranges::replace_if(
      name, [](char c) { return std::isalnum(c) == 0; }, '_');
  return name;
}

}  // namespace puna
