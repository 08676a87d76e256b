#pragma once

#include "runtime/context/context.h"
#include "runtime/context/scaling.h"

namespace puna {

// Each of `parallel` sequences starts `depth` tokens in, and then takes a prompt or generates. Its
// first tokens go to the encoder, if the model has one besides its decoder.
struct Workload {
  int prompt = 0;
  int generated = 0;
  int depth = 0;
  int parallel = 1;
};

struct Measurement {
  std::vector<double> rates;  // tokens per second in each run, all sequences together
  double mean = 0;
  double deviation = 0;
  double bytes_per_second = 0;  // the least memory traffic that the mean rate implies
};

// Feeds random tokens and computes every one, after one run to warm up.
Measurement measure(Context& context, const Workload& workload, int runs);

// Runs the workload on one thread, cut into items for all the threads of the context's pool.
Scaling measure_scaling(Context& context, const Workload& workload, int runs);

// The memory bandwidth of the context's device, in bytes per second. 0 if it has several devices,
// or no vector kernels.
double measure_bandwidth(Context& context);

}  // namespace puna
