#pragma once

#include "plan/backend.h"
#include "runtime/split/cut.h"

namespace puna::split {

// A part of a cut plan on a back end of its own. It takes the whole plan's steps, and pages in the
// whole plan's portable layout, of which it reads and writes only its shares.
class Part final : public PageMemory {
 public:
  // `plan` is the one that `backend` runs, and must outlive the part.
  Part(const PartPlan& plan, std::unique_ptr<Backend> backend)
      : plan_(plan), backend_(std::move(backend)) {}

  // How many numbers the run gives for this step.
  size_t result_size(const Run& run, const Step& step) const;
  // `carried` is the result of the run before. Returns false if the step was cancelled.
  bool run(const Run& run, const Step& step, const float* carried, std::span<float> result);

  void assign_page(PageId page, int stream) override;
  void copy_page(PageId from, PageId to) override;
  void read_page(PageId page, std::span<uint8_t> out) const override;
  void write_page(PageId page, Bytes bytes) override;
  void discard_page(PageId page) noexcept override;

 private:
  struct Page {
    int stream = 0;
    bool is_here = false;  // false if only other parts' ops have used the page
  };

  void note_pages(const SequenceRows& sequence);

  const PartPlan& plan_;
  std::unique_ptr<Backend> backend_;
  std::vector<Page> pages_;
};

}  // namespace puna::split
