#include <algorithm>

#include "base/error.h"
#include "cli/commands/commands.h"
#include "cli/loading.h"
#include "cli/terminal/json_output.h"
#include "runtime/context/benchmark.h"
#include "runtime/placement/placement.h"

namespace puna::cli {
namespace {

std::vector<Workload> workloads(const Arguments& args) {
  std::vector<Workload> all;
  for (const int parallel : args.parallel) {
    for (const int depth : args.depths) {
      for (const int prompt : args.prompts) all.push_back({prompt, 0, depth, parallel});
      for (const int generated : args.generated) all.push_back({0, generated, depth, parallel});
    }
  }
  std::erase_if(all, [](const Workload& work) { return work.prompt + work.generated == 0; });
  if (all.empty()) throw UsageError("-p and -n are both 0, so there is nothing to measure");
  return all;
}

constexpr const char* kRow = "| {:>7} | {:>5} | {:<12} | {:>6} | {:>8} | {:>19} | {:>9} |\n";

constexpr const char* kScalingRow =
    "| {:>7} | {:>5} | {:<12} | {:>6} | {:>8} | {:>8} | {:>7} | {:>6} | {:>8} |\n";

std::string test_name(const Workload& work) {
  return fmt::format("{} {}", work.prompt > 0 ? "prompt" : "decode", work.prompt + work.generated);
}

void print_row(Context& context, const Workload& work, const Measurement& result) {
  print(fmt::format(
      kRow, context.pool().size(), context.footprint().batch_size, test_name(work), work.depth,
      work.parallel, fmt::format("{:.2f} ± {:.2f}", result.mean, result.deviation),
      result.bandwidth_share > 0 ? fmt::format("{:.0f}%", 100 * result.bandwidth_share) : "-"));
}

OrderedJson json_settings(Context& context, const Workload& work) {
  return {{"isa", context.isa()},
          {"devices", device_names(*context.budget().placement)},
          {"n_threads", context.pool().size()},
          {"n_batch", context.footprint().batch_size},
          {"n_prompt", work.prompt},
          {"n_gen", work.generated},
          {"n_depth", work.depth},
          {"n_parallel", work.parallel}};
}

OrderedJson json_row(Context& context, const Workload& work, const Measurement& result) {
  OrderedJson row = json_settings(context, work);
  row.update(
      {{"avg_ts", result.mean}, {"stddev_ts", result.deviation}, {"samples_ts", result.rates}});
  return row;
}

void report_scaling(Context& context, std::span<const Workload> all, const Arguments& args,
                    OrderedJson& rows) {
  if (args.ranks != nullptr || device_names(*context.budget().placement) != "cpu") {
    fail("--scaling measures the CPU of one process; give --device cpu, without mpirun");
  }
  if (!args.json && rows.empty()) {
    print(fmt::format(kScalingRow, "threads", "batch", "test", "depth", "parallel", "barriers",
                      "serial", "Amdahl", "by items"));
    print(fmt::format(kScalingRow, "------:", "----:", "------------",
                      "-----:", "-------:", "-------:", "------:", "-----:", "-------:"));
  }
  for (const Workload& work : all) {
    const Scaling scaling = measure_scaling(context, work, args.runs);
    rows.emplace_back(json_settings(context, work))
        .update({{"barriers", scaling.barriers},
                 {"serial_share", scaling.serial_share},
                 {"amdahl_speedup", scaling.amdahl_speedup},
                 {"item_speedup", scaling.item_speedup}});
    if (args.json) continue;
    print(fmt::format(kScalingRow, context.pool().size(), context.footprint().batch_size,
                      test_name(work), work.depth, work.parallel,
                      fmt::format("{:.0f}", scaling.barriers),
                      fmt::format("{:.2f}%", 100 * scaling.serial_share),
                      fmt::format("{:.1f}x", scaling.amdahl_speedup),
                      fmt::format("{:.1f}x", scaling.item_speedup)));
  }
}

}  // namespace

void bench(const Arguments& args) {
  std::vector<Workload> all = workloads(args);
  const OpenModel model = open_model(args, std::nullopt);
  if (model.recorded.plan.entries.at(Role::main).is_bidirectional) {
    const size_t dropped =
        std::erase_if(all, [](const Workload& work) { return work.generated + work.depth > 0; });
    if (all.empty()) fail("an encoder only reads whole texts; give -p, at a depth of 0");
    if (dropped > 0) note("An encoder only reads whole texts, so tests of -n and -d are left out.");
  }
  ContextOptions options = context_options(args);
  if (options.context_size == 0) {
    for (const Workload& work : all) {
      options.context_size =
          std::max(options.context_size, work.depth + work.prompt + work.generated);
    }
  }

  OrderedJson rows = OrderedJson::array();
  for (const int threads : args.thread_counts) {
    for (const int batch_size : args.batch_sizes) {
      options.threads = threads;
      options.batch_size = batch_size;
      const std::unique_ptr<Context> context = load_context(model, options);
      if (args.scaling) {
        report_scaling(*context, all, args, rows);
        continue;
      }
      const BandwidthProbe probe =
          args.json || args.ranks != nullptr ? BandwidthProbe() : bandwidth_probe(*context);
      const double bandwidth = probe ? probe() : 0;
      if (const std::string devices = device_names(*context->budget().placement);
          bandwidth > 0 && devices != "cpu") {
        note(fmt::format("{} moves {:.0f} GB/s in a copy", devices, bandwidth / 1e9));
      } else if (bandwidth > 0) {
        note(fmt::format("{} kernels; {} threads read memory at {:.1f} GB/s", context->isa(),
                         context->pool().size(), bandwidth / 1e9));
      }
      if (!args.json && rows.empty()) {
        print(fmt::format(kRow, "threads", "batch", "test", "depth", "parallel", "tokens/s",
                          "bandwidth"));
        print(
            "| ------: | ----: | ------------ | -----: | -------: | ------------------: | "
            "--------: |\n");
      }
      for (const Workload& work : all) {
        const Measurement result = measure(*context, work, args.runs, probe);
        rows.push_back(json_row(*context, work, result));
        if (!args.json) print_row(*context, work, result);
      }
    }
  }
  if (args.json) print_json(rows);
}

}  // namespace puna::cli
