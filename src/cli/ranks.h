#pragma once

#include <memory>

#include "cli/options/arguments.h"
#include "runtime/ranks/link.h"

// The program as one of several that mpirun has started.
namespace puna::cli {

struct OpenModel;

class Ranks {
 public:
  // False if this process is alone, and then it has not touched MPI.
  bool join();
  // Rank 0 runs the command, and the others serve it until it ends.
  void run(int argc, const char* const* argv);

 private:
  std::unique_ptr<ranks::Link> link_;
  bool is_bound_ = false;
};

// On rank 0: has the others open the model too, and shares out its layers.
void open_on_ranks(const OpenModel& model, const Arguments& args);

// That of the user, which mpirun hands on through a pipe.
bool input_is_terminal();

}  // namespace puna::cli
