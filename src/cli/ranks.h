#pragma once

#include <memory>

#include "cli/options/arguments.h"
#include "runtime/ranks/link.h"

// The program as one of several that mpirun has started.
namespace puna::cli {

class Ranks {
 public:
  // Connects to the other ranks. Returns false, without loading MPI, if this process is alone.
  bool join();
  // Rank 0 runs the command, and the others serve it until it ends.
  void run(int argc, const char* const* argv);

 private:
  std::unique_ptr<ranks::Link> link_;
  bool is_bound_ = false;
};

// On rank 0: has the others open the model too, and shares out its layers.
void open_on_ranks(const OpenModel& model, const Arguments& args);

// Whether the user types the input, even if mpirun hands it on through a pipe.
bool input_is_terminal();

}  // namespace puna::cli
