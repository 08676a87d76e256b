#include "models/blocks/blocks.h"

#include "base/error.h"

namespace puna {
namespace {

bool is_tied(Model& model) { return model.flag("tied_output", true); }

// A file with tied weights may keep them under either name.
Tensor embedding_table(Model& model) {
  const bool only_output =
      is_tied(model) && !model["token_embd"].exists() && model["output"].exists();
  const Parameter table = model[only_output ? "output" : "token_embd"];
  // Tools that edit a GGUF's vocabulary leave vocab_size stale, so there the tensor decides.
  const int rows = model.is_folder() ? model.size("vocab_size", table.rows()) : table.rows();
  return table.matrix(rows, model.size("embedding_length"));
}

}  // namespace

Value embed(Model& model, float scale) {
  return model.recorder().gather({.table = embedding_table(model), .scale = scale});
}

Value embed_token(Model& model) {
  return model.recorder().gather(
      {embedding_table(model), [](const TokenInput& input) { return input.token; }});
}

Value embed_positions(const Parameter& table, int first) {
  Model& model = table.model();
  if (first < 0 || first >= table.rows()) fail("the table of positions has no row {}", first);
  model.position_limit = table.rows() - first;
  return model.recorder().gather(
      {table.matrix(table.rows(), model.size("embedding_length")),
       [first](const TokenInput& input) { return first + input.position; }});
}

Value lm_head(Model& model, Value x, const std::function<Value(Value)>& finish) {
  Tensor table = embedding_table(model);
  const Parameter output = model["output"];
  const bool wants_logits = model.purpose() == Purpose::generation;
  if (output.exists() || (wants_logits && !is_tied(model))) {
    table = output.matrix(table.rows(), x.width());
  }
  Weights weights{table, output.bias(table.rows())};
  if (!wants_logits) return x;
  const Value logits = linear(x, std::move(weights));
  return finish ? finish(logits) : logits;
}

Value soft_cap(Value x, float cap) {
  return cap == 0 ? x : apply(Function::tanh, apply(Function::divide, x, cap)) * cap;
}

}  // namespace puna
