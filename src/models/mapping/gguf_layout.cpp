#include "models/mapping/gguf_layout.h"

namespace puna {
namespace {

int head_width(const Model& gguf) {
  return gguf.size("attention.key_length",
                   std::max(1, gguf.size("embedding_length") / gguf.size("attention.head_count")));
}

}  // namespace

Order runs_of(int first, int count, int runs, int step) {
  Order order(times(count, runs));
  for (int i = 0; i < std::ssize(order); ++i) order[i] = first + i / count * step + i % count;
  return order;
}

Order joined(const std::vector<Order>& orders) {
  Order all;
  for (const Order& order : orders) all.insert(all.end(), order.begin(), order.end());
  return all;
}

TensorParts split_gate(const std::string& suffix, int rows) {
  return {{"ffn_gate" + suffix, runs_of(0, rows / 2)},
          {"ffn_up" + suffix, runs_of(rows / 2, rows / 2)}};
}

TensorParts plain_layout(const Model& /*gguf*/, const std::string& name, int rows) {
  return name == "ffn_gate_up_exps" ? split_gate("_exps", rows) : TensorParts{{name}};
}

Order paired_rows(const Model& gguf, int rows) {
  const int head = head_width(gguf);
  const int half = std::min(head, gguf.size("rope.dimension_count", head)) / 2;
  Order order = runs_of(0, rows);
  for (int row = 0; row < rows; ++row) {
    if (const int i = row % head; i < 2 * half) order[row] = row - i + i / 2 + i % 2 * half;
  }
  return order;
}

TensorParts llama_layout(const Model& gguf, const std::string& name, int rows) {
  if (name == "attn_q" || name == "attn_k") return {{name, paired_rows(gguf, rows)}};
  return plain_layout(gguf, name, rows);
}

TensorParts ungrouped_qkv_layout(const Model& gguf, const std::string& name, int /*rows*/) {
  if (name != "attn_qkv") return {{name}};
  const int heads = gguf.size("attention.head_count");
  const int groups = gguf.size("attention.head_count_kv", heads);
  const int head = head_width(gguf);
  const int queries = times(heads / groups, head);
  const auto each = [&](int first, int count) {
    return runs_of(first, count, groups, queries + 2 * head);
  };
  return {{name, joined({each(0, queries), each(queries, head), each(queries + head, head)})}};
}

}  // namespace puna
