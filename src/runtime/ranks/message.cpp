#include "runtime/ranks/message.h"

namespace puna::ranks {

void put_step(Writer& writer, const Step& step, const SavedRows& saved) {
  writer.put(step.role, int(step.saved == nullptr ? 0 : step.tokens.size()),
             int(step.sequences.size()));
  writer.put_all<int>(step.outputs);
  for (const SequenceRows& sequence : step.sequences) {
    const auto rows = std::span(step.tokens).subspan(sequence.first_row, sequence.rows);
    writer.put(sequence.rows, sequence.first_cell, sequence.prefix_cells,
               int(sequence.pages.size()));
    for (const std::vector<PageId>& table : sequence.pages) writer.put_all<PageId>(table);
    writer.put_all(rows[0].adapter_scales);
    const auto earlier =
        rows[0].earlier.last(std::min<size_t>(rows[0].earlier.size(), TokenInput::kLookBack));
    const auto text = writer.put_room<Token>(earlier.size() + rows.size());
    std::ranges::transform(rows, std::ranges::copy(earlier, text.begin()).out, &TokenInput::token);
    for (const TokenInput& token : rows) {
      writer.put(token.position, token.type, int(token.is_long));
      // No command that runs on ranks gives embeddings in place of tokens.
      PUNA_ASSERT((token.embedding != nullptr) == (step.role == Role::replay));
      if (token.embedding != nullptr)
        writer.put(int((token.embedding - saved.first) / saved.width));
    }
  }
}

ReceivedStep::ReceivedStep(Reader& reader, const std::function<SavedRows(size_t)>& saved_rows)
    : step{.role = reader.get<Role>()} {
  const int rows_to_save = reader.get<int>();
  const SavedRows saved = saved_rows(rows_to_save);
  if (rows_to_save > 0) step.saved = saved.first;
  tables_.resize(reader.get<int>());
  const auto outputs = reader.get_all<int>();
  step.outputs.assign(outputs.begin(), outputs.end());
  for (std::vector<std::vector<PageId>>& tables : tables_) {
    SequenceRows sequence{.first_row = step.rows(Rows::tokens),
                          .rows = reader.get<int>(),
                          .first_cell = reader.get<int>(),
                          .prefix_cells = reader.get<int>()};
    tables.resize(reader.get<int>());
    for (std::vector<PageId>& table : tables) {
      const auto pages = reader.get_all<PageId>();
      table.assign(pages.begin(), pages.end());
    }
    sequence.pages = tables;
    step.sequences.push_back(sequence);
    const auto scales = reader.get_all<float>();
    const auto text = reader.get_all<Token>();
    for (size_t at = text.size() - sequence.rows; at < text.size(); ++at) {
      step.tokens.push_back({.token = text[at],
                             .position = reader.get<int>(),
                             .type = reader.get<int>(),
                             .is_long = reader.get<int>() != 0,
                             .embedding = step.role == Role::replay
                                              ? saved.first + reader.get<int>() * saved.width
                                              : nullptr,
                             .earlier = text.first(at),
                             .adapter_scales = scales});
    }
  }
}

}  // namespace puna::ranks
