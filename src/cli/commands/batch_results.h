#pragma once

#include <map>

#include "base/json.h"

namespace puna::cli {

// The output of a batch. Each result is added as it comes, so an interruption loses none, and at
// the end they are put in the order of their requests.
class BatchResults {
 public:
  // Keeps the successes that the file already has. Refuses a file that holds other content.
  BatchResults(const Path& path, const std::vector<std::string>& ids);

  bool has(size_t request) const { return places_.contains(request); }
  size_t size() const { return places_.size(); }
  void add(size_t request, const OrderedJson& result);
  void sort();

 private:
  struct Place {
    uint64_t offset;
    size_t size;
  };

  void read_earlier(const std::vector<std::string>& ids);

  Path path_;
  OpenFile file_;
  bool is_regular_ = false;
  uint64_t end_ = 0;
  std::map<size_t, Place> places_;
};

}  // namespace puna::cli
