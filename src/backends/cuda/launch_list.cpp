#include "backends/cuda/launch_list.h"

#include <algorithm>

#include "base/numbers.h"

namespace puna::cuda {

void LaunchList::set_rows(int domain, int rows) {
  if (domain != program_.domain) end_program();
  program_.domain = domain;
  rows_ = rows;
}

void LaunchList::add(Launch launch) {
  end_program();
  launches_.push_back(std::move(launch));
}

void* LaunchList::next_op(int kind, Traits traits) {
  // A launch costs about as much as this many rounds of loads.
  constexpr int kRounds = 4;
  const bool follows = program_.parts > 1 && program_.count > 0 && traits.follows.width > 0 &&
                       traits.follows.width == made_.width &&
                       traits.follows.data.address == made_.data.address;
  const bool spreads =
      !follows && traits.makes.width > 0 && traits.threads > kRounds * row::kMostThreads;
  const int parts = spreads ? std::clamp(2 * multiprocessors_ / rows_, 1,
                                         divide_up(traits.threads, row::kMostThreads))
                            : 1;
  const bool stands_alone = traits.meets_other_rows && rows_ > 1;
  if (is_closed_ || stands_alone || parts > 1 || (program_.parts > 1 && !follows) ||
      program_.count == row::Program::kMostOps) {
    end_program();
  }
  if (program_.count == 0) program_.parts = parts;
  made_ = traits.makes;
  is_closed_ = stands_alone;
  threads_ = std::max(threads_, traits.threads);
  program_.kinds[program_.count] = kind;
  return program_.ops[program_.count++];
}

void LaunchList::end_program() {
  if (program_.count == 0) return;
  const int threads = round_up(std::clamp(threads_, 1, row::kMostThreads), kWarp);
  launches_.push_back(make_launch(Kernel::rows, rows_ * program_.parts, threads, program_));
  program_.count = threads_ = 0;
}

std::vector<Launch> LaunchList::finish() && {
  end_program();
  return std::move(launches_);
}

}  // namespace puna::cuda
