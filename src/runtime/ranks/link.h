#pragma once

#include <cstdint>
#include <vector>

namespace puna::ranks {

using Message = std::vector<uint8_t>;

// One process's place in a ring: it sends to the next rank, and hears from the one before, in
// order. One thread uses it at a time. Destroying it closes it, and waits for the rank before to.
class Link {
 public:
  virtual ~Link() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;
  // It does not wait. The message is not empty.
  virtual void send(Message message) = 0;
  // Empty once the rank before has closed its link.
  virtual Message receive() = 0;
};

// It is called, on any thread, when a rank has given no sign of life. It does not return.
using LossHandler = void (*)(int rank, int seconds);

}  // namespace puna::ranks

// What the plug-in exports, which is all that needs MPI. Null if MPI cannot be used by two threads.
extern "C" [[gnu::visibility("default")]] puna::ranks::Link* puna_open_mpi_link(
    puna::ranks::LossHandler on_loss);
