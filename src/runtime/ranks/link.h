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
  // Returns without waiting. The message must not be empty.
  virtual void send(Message message) = 0;
  // Waits for a message. Returns an empty one once the rank before has closed its link.
  virtual Message receive() = 0;
};

// Called, on any thread, when a rank has sent no heartbeat for `seconds`. It must not return.
using LossHandler = void (*)(int rank, int seconds);

}  // namespace puna::ranks

// The only export of the MPI plug-in. Returns null if MPI cannot be used by two threads.
extern "C" [[gnu::visibility("default")]] puna::ranks::Link* puna_open_mpi_link(
    puna::ranks::LossHandler on_loss);
