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
  // The least memory traffic that a run implies, over the higher of the bandwidths that the probe
  // found just before and after it: the median of the runs. 0 with no probe.
  double bandwidth_share = 0;
};

// Feeds random tokens and computes every one, after one run to warm up. The probe runs between
// the runs, since on a shared machine the bandwidth changes from second to second.
Measurement measure(Context& context, const Workload& workload, int runs,
                    const BandwidthProbe& probe = {});

// Runs the workload on one thread, cut into items for all the threads of the context's pool.
Scaling measure_scaling(Context& context, const Workload& workload, int runs);

// For the context's device. Null if it has several devices, or no vector kernels.
BandwidthProbe bandwidth_probe(Context& context);

}  // namespace puna
