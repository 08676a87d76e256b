#pragma once

#include <semaphore>

#include "runtime/placement/cluster.h"
#include "runtime/ranks/member.h"

namespace puna::ranks {

// Rank 0: it checks that all ranks agree, shares out the layers, and stands for the ranks in a
// context's options.
class Leader final : public Cluster {
 public:
  using Note = std::function<void(std::string_view)>;

  // `proportions` has each rank's share of the layers, or is empty to go by their memory. `note`
  // gets the lines that tell the user what went where.
  Leader(Link& link, Machine machine, std::vector<int> proportions, Note note);

  // Opens the model on all ranks at once, each from its own copy. Call it only once.
  void open(const std::function<RankModel()>& open_own);

  int usual_threads() const override { return member_.threads(); }
  Budget divide_memory(const Footprint& whole, const ContextOptions& options) override;
  std::unique_ptr<Backend> load(const ContextOptions& options, ThreadPool& pool) override;

 private:
  // Holds the link until the result is dropped, since a server may load while it still unloads.
  std::shared_ptr<void> take_turn();
  nlohmann::json order_for(const char* task, const ContextOptions& options) const;
  std::string layers_of(int rank) const;

  Link& link_;
  Member member_;
  std::vector<int> proportions_;
  Note note_;
  std::vector<int> ranks_on_host_;  // for each rank, how many share its host
  std::vector<int> local_ranks_;    // each rank's number among those on its host
  std::vector<bool> is_bound_;
  std::vector<int> ranks_of_layers_;
  std::binary_semaphore is_free_{1};
};

// For each layer its rank, so that their weights are as near as can be to these proportions.
std::vector<int> assign_layers(std::span<const uint64_t> weights,
                               std::span<const double> proportions);

}  // namespace puna::ranks
