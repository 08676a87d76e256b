#pragma once

#include "base/digest.h"
#include "runtime/steps/track.h"

// Tracks as bytes. docs/user/library.md has the layout.
namespace puna::steps {

inline constexpr uint32_t kStateVersion = 1;

// Of the cache's types and shapes, and of the adapters that are in use, after `model`.
Digest state_fingerprint(const Digest& model, const Plan& plan,
                         std::span<const float> adapter_scales);

struct StateLabel {
  Digest fingerprint;
  bool is_one_sequence;
};

// The context and the tracks must stay as they are while it lives.
class StateWriter {
 public:
  StateWriter(Context& context, const Tracks& tracks, const StateLabel& label, Bytes note = {});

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
  Tracks tracks;
  Bytes note;
  size_t size;
};
// With `may_go_on`, other bytes may follow the state.
RestoredState read_state(Context& context, Bytes bytes, const StateLabel& label,
                         bool may_go_on = false);

}  // namespace puna::steps
