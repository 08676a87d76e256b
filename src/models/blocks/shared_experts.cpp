#include "models/blocks/shared_experts.h"

#include "models/blocks/feed_forward.h"

namespace puna {

void add_shared_and_routed_experts(const Layer& layer, Value& x, Value normed, const Route& usual) {
  if (!layer["ffn_gate_inp"].exists()) {
    x += gated_ffn(layer, normed);
    return;
  }
  x += gated_experts(layer, normed, route_experts(layer, normed, usual));
  if (layer.integer("expert_shared_count", 0) != 0) {
    const int width =
        times(layer.size("expert_shared_count"), layer.size("expert_feed_forward_length"));
    x += gated_ffn(layer, normed, {.width = width, .suffix = "_shexp"});
  } else if (layer["ffn_down_shexp"].exists()) {  // transformers saves them empty
    layer["ffn_gate_shexp"].tensor({0, x.width()});
    layer["ffn_up_shexp"].tensor({0, x.width()});
    layer["ffn_down_shexp"].tensor({x.width(), 0});
  }
}

void map_shared_experts(FolderMapping& mapping) {
  map_experts(mapping);
  mapping.map_keys({
      {"expert_shared_count", "n_shared_experts"},
      {"expert_weights_scale", "routed_scaling_factor"},
      {"expert_group_count", "n_group"},
      {"expert_group_used_count", "topk_group"},
  });
}

void map_sigmoid_experts(FolderMapping& mapping) {
  map_shared_experts(mapping);
  mapping.require("scoring_func", {"sigmoid"});
  mapping.require("topk_method", {"noaux_tc"});
  mapping.keys["nextn_predict_layers"] = "num_nextn_predict_layers|num_mtp_layers";
  mapping.tensors["exp_probs_b"] = "mlp.gate.e_score_correction_bias";
  mapping.set_defaults({{"expert_gating_func", 2},
                        {"expert_weights_norm", true},
                        {"expert_shared_count", 1},
                        {"nextn_predict_layers", 1}});
}

}  // namespace puna
