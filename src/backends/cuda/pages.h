#pragma once

#include "backends/cuda/buffer.h"
#include "plan/backend.h"

namespace puna::cuda {

// Pages on a GPU, in the reference's layout.
class Pages final : public PageMemory {
 public:
  Pages(const Plan& plan, const Gpu& gpu, Queue& queue) : plan_(plan), gpu_(gpu), queue_(queue) {}

  // Gives memory to each page that the step writes, and zeroes the state of new sequences.
  void begin(const Step& step);
  // Returns 0 for a page that has no memory.
  Address address_of(PageId page) const;

  void copy_page(PageId from, PageId to) override;
  void read_page(PageId page, std::span<uint8_t> out) const override;
  void write_page(PageId page, Bytes bytes) override;
  void discard_page(PageId page) noexcept override;

 private:
  Address provide(PageId page, size_t size);

  const Plan& plan_;
  const Gpu& gpu_;
  Queue& queue_;
  std::vector<Buffer> pages_;
};

}  // namespace puna::cuda
