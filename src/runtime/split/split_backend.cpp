#include "runtime/split/split_backend.h"

#include <deque>

#include "runtime/split/part.h"

namespace puna::split {
namespace {

class SplitBackend final : public Backend, PageMemory {
 public:
  SplitBackend(Cut cut, const BackendFactory& factory) : cut_(std::move(cut)) {
    for (const PartPlan& part : cut_.parts) {
      parts_.emplace_back(part, factory(int(parts_.size()), part.plan));
    }
  }

  bool run(const Step& step, std::span<float> result) override {
    const std::vector<Run>& runs = cut_.runs.at(step.role);
    const float* carried = nullptr;
    for (size_t i = 0; i < runs.size(); ++i) {
      Part& part = parts_[runs[i].part];
      const size_t size = part.result_size(runs[i], step);
      float* out = i + 1 == runs.size() ? result.data() : carried_[i % 2].reserve<float>(size);
      if (!part.run(runs[i], step, carried, {out, size})) return false;
      carried = out;
    }
    return true;
  }

  PageMemory& pages() override { return *this; }

  void assign_page(PageId page, int stream) override {
    for (Part& part : parts_) part.assign_page(page, stream);
  }
  void copy_page(PageId from, PageId to) override {
    for (Part& part : parts_) part.copy_page(from, to);
  }
  void read_page(PageId page, std::span<uint8_t> out) const override {
    for (const Part& part : parts_) part.read_page(page, out);
  }
  void write_page(PageId page, Bytes bytes) override {
    for (Part& part : parts_) part.write_page(page, bytes);
  }
  void discard_page(PageId page) noexcept override {
    for (Part& part : parts_) part.discard_page(page);
  }

 private:
  Cut cut_;
  std::deque<Part> parts_;
  Scratch carried_[2];  // each run reads one, and writes the other
};

}  // namespace

std::unique_ptr<Backend> make_backend(Cut cut, const BackendFactory& factory) {
  return std::make_unique<SplitBackend>(std::move(cut), factory);
}

}  // namespace puna::split
