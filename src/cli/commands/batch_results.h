#pragma once

#include <map>

#include "base/json.h"

namespace puna::cli {

// What tells a batch's own results from those of another job. The lists go by request.
struct BatchKeys {
  std::vector<std::string> ids;
  std::vector<OrderedJson> custom_ids;
  // The ids that version 0.1 gave. Those do not cover `late_inputs`, so a result under one counts
  // only if none of these files is newer than the file of results.
  std::vector<std::string> early_ids;
  std::vector<Path> late_inputs;
};

// The output of a batch. Each result is added as it comes, so an interruption loses none, and at
// the end they are put in the order of their requests. A pipe or a descriptor is only written to.
class BatchResults {
 public:
  // Keeps the successes that the file already has. Refuses a file that holds other content.
  BatchResults(const Path& path, const BatchKeys& keys);

  bool has(size_t request) const { return places_.contains(request); }
  size_t size() const { return places_.size(); }
  void add(size_t request, const OrderedJson& result);
  void sort();

 private:
  struct Place {
    uint64_t offset;
    size_t size;
  };

  void read_earlier(const BatchKeys& keys);

  Path path_;
  OpenFile file_;
  bool is_regular_ = false;
  uint64_t end_ = 0;
  std::map<size_t, Place> places_;
};

}  // namespace puna::cli
