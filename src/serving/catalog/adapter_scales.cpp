#include "serving/catalog/adapter_scales.h"

#include "base/error.h"
#include "models/adapters/adapter.h"
#include "serving/apis/fields.h"

namespace puna::serving {

std::vector<float> AdapterScales::get(const Plan& plan) const {
  const std::lock_guard lock(mutex_);
  return plan.adapter_scales(scales_);
}

void AdapterScales::set(std::vector<float> scales) {
  const std::lock_guard lock(mutex_);
  scales_ = std::move(scales);
}

std::vector<float> read_adapter_scales(Fields& fields, const Plan& plan) {
  std::vector<float> scales;
  std::set<int> seen;
  for (Fields& entry : fields.objects("lora")) {
    if (plan.adapters.empty()) {
      fields.refuse("lora", "names an adapter, but the server was started with no --lora");
    }
    for (const char* required : {"id", "scale"}) entry.get(required);
    const int id = *entry.integer("id", 0, int(plan.adapters.size()) - 1);
    if (!seen.insert(id).second) entry.refuse("id", "names an adapter a second time");
    scales.resize(plan.adapters.size());
    scales[id] = float(*entry.number("scale", -kMaxAdapterScale, kMaxAdapterScale));
    entry.accept({"path"});  // so that a listing can be sent back
    entry.end();
  }
  return scales;
}

}  // namespace puna::serving
