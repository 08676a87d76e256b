#pragma once

#include "base/digest.h"
#include "runtime/steps/positioned_sequence.h"

// Saved state: sequences and their KV cache as bytes. docs/dev/saved-state.md has the layout.
namespace puna::steps {

inline constexpr uint32_t kStateVersion = 1;

// Extends the `model` digest with the KV cache's types and shapes, and the adapters in use.
Digest state_fingerprint(const Digest& model, const Plan& plan,
                         std::span<const float> adapter_scales);

struct StateLabel {
  Digest fingerprint;
  bool is_one_sequence;
};

// The context and the sequences must not change while the writer lives.
class StateWriter {
 public:
  StateWriter(Context& context, const SequenceMap& sequences, const StateLabel& label,
              Bytes note = {});

  size_t size() const { return size_; }
  void write(const std::function<void(Bytes)>& sink) const;

 private:
  struct Page {
    int stream;
    int index;  // in its table
    PageId id;
    int cells;  // of its sequence, up to the page's end

    auto operator<=>(const Page&) const = default;
  };

  Context& context_;
  std::vector<uint8_t> head_;
  std::vector<Page> pages_;
  size_t size_ = 0;
};

struct RestoredState {
  SequenceMap sequences;
  Bytes note;
  size_t size;
};
// With `may_go_on`, other bytes may follow the state.
RestoredState read_state(Context& context, Bytes bytes, const StateLabel& label,
                         bool may_go_on = false);

}  // namespace puna::steps
