// llama-server's /lora-adapters. Only a server with one model has any.
#include "serving/apis/apis.h"
#include "serving/apis/llama_server.h"

namespace puna::serving::llama {

OrderedJson adapters_json(const ServedModel& model, std::vector<float> scales) {
  const Plan& plan = model.recorded.plan;
  if (scales.empty()) scales = model.adapter_scales->get(plan);
  OrderedJson list = OrderedJson::array();
  for (size_t id = 0; id < scales.size(); ++id) {
    list.push_back({{"id", id}, {"path", plan.adapters[id].path}, {"scale", scales[id]}});
  }
  return list;
}

void adapters(Call& call) { call.reply(adapters_json(*call.catalog.models()[0])); }

void set_adapters(Call& call) {
  const ServedModel& model = *call.catalog.models()[0];
  OrderedJson body;
  body["lora"] = parse_ordered_json(call.request.body, "the body");
  if (!body["lora"].is_array()) fail("the body must be a list of ids and scales");
  Fields fields(body, "");
  std::vector<float> scales = read_adapter_scales(fields, model.recorded.plan);
  scales.resize(model.recorded.plan.adapters.size());
  model.adapter_scales->set(std::move(scales));
  call.reply({{"success", true}});
}

}  // namespace puna::serving::llama
