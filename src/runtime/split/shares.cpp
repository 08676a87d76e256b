#include "runtime/split/shares.h"

#include <algorithm>
#include <set>
#include <utility>

namespace puna::split {
namespace {

// Where each recurrent op's state starts in the state page, in floats, and then the page's end.
std::set<size_t> state_starts(const Plan& plan) {
  if (plan.state_stream < 0) return {};
  std::set<size_t> starts = {plan.streams[plan.state_stream].page_bytes / sizeof(float)};
  for (const Op& op : plan.entries.at(Role::replay).ops) {
    if (const auto* conv = std::get_if<CausalConv>(&op.kind)) starts.insert(conv->state_at);
    if (const auto* scan = std::get_if<Scan>(&op.kind)) starts.insert(scan->state_at);
  }
  return starts;
}

class Layout {
 public:
  Layout(const Plan& whole, const std::map<int, int>& sources, int number, PartPlan& part)
      : whole_(whole), sources_(sources), number_(number), part_(part) {}

  void operator()(CacheWrite& op) { move_cache(op.cache); }
  void operator()(Attend& op) { move_cache(op.cache); }
  void operator()(CausalConv& op) { move_state(op.state_at, true); }
  void operator()(Scan& op) { move_state(op.state_at, false); }
  void operator()(IndexTopK& op) {
    move_floats(op.stream, op.page_offset, size_t(op.key_width) * op.page_blocks(), true);
  }
  template <class Stateless>
  void operator()(Stateless& /*op*/) {}

 private:
  size_t own_offset(int stream, Share share) {
    std::vector<Share>& shares = part_.shares[stream];
    const auto known = std::ranges::find(shares, share.whole_offset, &Share::whole_offset);
    if (known != shares.end()) return known->own_offset;
    size_t& page_bytes = part_.plan.streams[stream].page_bytes;
    share.own_offset = std::exchange(page_bytes, page_bytes + share.size);
    return shares.emplace_back(share).own_offset;
  }

  void move_floats(int stream, size_t& at, size_t count, bool is_plain) {
    const Share share{
        .whole_offset = at * sizeof(float), .size = count * sizeof(float), .is_plain = is_plain};
    at = own_offset(stream, share) / sizeof(float);
  }

  void move_state(size_t& at, bool is_plain) {
    move_floats(whole_.state_stream, at, *state_starts_.upper_bound(at) - at, is_plain);
  }

  void move_cache(int& cache) {
    const auto [own, is_new] = own_caches_.emplace(cache, part_.plan.caches.size());
    if (is_new) {
      CacheShape& shape = part_.plan.caches.emplace_back(whole_.caches[cache]);
      shape.page_offset = own_offset(shape.stream, {.whole_offset = shape.page_offset,
                                                    .size = shape.heads * shape.head_page_bytes(),
                                                    .is_source = sources_.at(cache) == number_});
    }
    cache = own->second;
  }

  const Plan& whole_;
  const std::map<int, int>& sources_;
  int number_;
  PartPlan& part_;
  std::set<size_t> state_starts_ = state_starts(whole_);
  std::map<int, int> own_caches_;
};

}  // namespace

void keep_own_shares(const Plan& whole, const std::map<int, int>& sources, int number,
                     PartPlan& part) {
  part.plan.state_stream = whole.state_stream;
  part.plan.streams = whole.streams;
  for (StreamShape& stream : part.plan.streams) stream.page_bytes = 0;
  part.shares.resize(whole.streams.size());
  Layout layout(whole, sources, number, part);
  for (auto& [role, entry] : part.plan.entries) {
    for (Op& op : entry.ops) std::visit(layout, op.kind);
  }
}

}  // namespace puna::split
