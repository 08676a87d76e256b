#include "text/sampling/row.h"

#include <algorithm>

namespace puna::sampling {
namespace {

// A pass over a part this long takes a few microseconds, which is worth handing to a thread.
constexpr size_t kLongestPart = 32768;

Sums added(const std::vector<Sums>& parts) {
  Sums all;
  for (const Sums& part : parts) all = {all.first + part.first, all.second + part.second};
  return all;
}

// Joins what find(part, first, found) finds in each part.
template <class Find>
std::vector<int> find_in_parts(const Row& row, const Find& find) {
  std::vector<int> all;
  for (const std::vector<int>&found : row.map_parts([&](Floats part, size_t first) {
         std::vector<int> positions;
         find(part, int(first), positions);
         return positions;
       })) {
    all.insert(all.end(), found.begin(), found.end());
  }
  return all;
}

}  // namespace

size_t Row::part_size() const {
  const size_t size = std::max<size_t>(values.size(), 1);
  return round_up<size_t>(divide_up(size, divide_up(size, kLongestPart)), 32);
}

Extent Row::extent() const {
  Extent all;
  for (const Extent& one : map_parts([](Floats part, size_t) { return kernels().extent(part); })) {
    all = {all.count + one.count, std::min(all.lowest, one.lowest),
           std::max(all.highest, one.highest), all.is_finite && one.is_finite};
  }
  return all;
}

std::vector<int> Row::find_between(float low, float high) const {
  return find_in_parts(*this, [&](Floats part, int first, std::vector<int>& found) {
    kernels().find_between(part, low, high, first, found);
  });
}

std::vector<int> Row::find_in_bin(Bins bins, int bin) const {
  return find_in_parts(*this, [&](Floats part, int first, std::vector<int>& found) {
    kernels().find_in_bin(part, bins, bin, first, found);
  });
}

Sums Row::weigh(Weighing weighing) const {
  return added(
      map_parts([&](Floats part, size_t) { return kernels().weigh(part, weighing, nullptr); }));
}

Sums Row::weigh_between(Weighing weighing, double low, double high) const {
  return added(map_parts(
      [&](Floats part, size_t) { return kernels().weigh_between(part, weighing, low, high); }));
}

Sums Row::moments(double about) const {
  return added(map_parts([&](Floats part, size_t) { return kernels().moments(part, about); }));
}

}  // namespace puna::sampling
