#pragma once

#include <memory>

#include "runtime/speculation/continuation_table.h"
#include "runtime/speculation/drafter.h"

namespace puna {

// Proposes the token that a table of continuations expects. It draws with the reply's own random
// numbers, so it often agrees with a reply that is sampled too.
class TableDrafter final : public Drafter {
 public:
  TableDrafter(std::shared_ptr<const ContinuationTable> table, double temperature, uint64_t seed)
      : table_(std::move(table)), temperature_(temperature), seed_(seed) {}

  std::optional<DraftToken> propose(const DraftText& draft) override;

 private:
  double log_odds(const Continuation& next, size_t position) const;

  std::shared_ptr<const ContinuationTable> table_;
  double temperature_;
  uint64_t seed_;
};

}  // namespace puna
