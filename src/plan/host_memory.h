#pragma once

#include "base/memory.h"
#include "plan/backend.h"

// Where values and pages live, for the back ends that compute in the host's memory.
namespace puna {

struct Matrix {
  float* data = nullptr;
  int rows = 0;
  int width = 0;
  size_t stride = 0;

  float* row(int index) const { return data + index * stride; }
};

class Arena {
 public:
  explicit Arena(const Plan& plan) : plan_(plan) {}

  void begin(const Step& step, std::span<float> result);
  Matrix operator[](ValueId value) const;

 private:
  const Plan& plan_;
  Scratch memory_;
  const Step* step_ = nullptr;
  float* values_ = nullptr;
  float* result_ = nullptr;
};

class PageStore {
 public:
  explicit PageStore(const Plan& plan);

  // Gives memory to each page of the step that has none yet.
  void begin(const Step& step);
  void copy(PageId from, PageId to);

  // One head's keys, and then its values. The back end chooses the order within each.
  Half* head(PageId page, int cache, int head) const {
    const Layer& layer = layers_[cache];
    return reinterpret_cast<Half*>(pages_[page].data()) + layer.start + head * layer.head_elements;
  }

 private:
  struct Layer {
    size_t start;
    size_t head_elements;
  };

  void provide(PageId page);

  size_t page_bytes_;
  std::vector<Layer> layers_;
  std::vector<Mapping> pages_;
};

}  // namespace puna
