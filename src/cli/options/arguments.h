#pragma once

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "backends/devices/device_choice.h"
#include "runtime/load/open_model.h"
#include "serving/http/gate.h"
#include "serving/http/http.h"
#include "text/chat/constraint.h"
#include "text/sampling/settings.h"
#include "weights/quant/format.h"

namespace puna::ranks {
class Leader;
}

namespace puna::cli {

// A mistake in the command line, which ends the program with status 2.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// What the command line says. Each command reads the fields that it has options for.
struct Arguments {
  void (*command)(const Arguments&) = nullptr;  // null when --help or --version has been answered

  std::string model;
  std::vector<std::string> names;  // pull, rm, serve
  std::optional<std::string> text;
  std::string file;
  bool json = false;

  int threads = 0;
  int context_size = 0;
  int batch_size = 0;
  uint64_t memory = 0;
  DeviceChoice devices = {DeviceChoice::Kind::automatic};
  const Format* key_format = &kF16;
  const Format* value_format = &kF16;
  std::string tokenizer_family;
  std::vector<AdapterFile> adapters;
  std::vector<int> split;
  ranks::Leader* ranks = nullptr;  // on rank 0, under mpirun

  // run
  bool raw = false;
  std::optional<std::string> system;
  std::string template_file;
  std::optional<std::string> template_name;
  std::optional<std::string> suffix;
  std::optional<int> max_tokens;
  SamplerValues sampler_values;
  std::optional<std::vector<SamplerStep>> sampler_order;
  std::optional<std::vector<std::string>> dry_breakers;
  std::vector<std::pair<Token, double>> biases;
  std::optional<uint64_t> seed;
  std::vector<std::string> stops;
  std::optional<Constraint> constraint;
  std::string constraint_file;  // where the constraint's source is to be read
  std::vector<std::string> choices, triggers;
  std::optional<bool> reasons;
  std::optional<int> reasoning_budget;
  bool ignore_eos = false;
  bool special = false;
  std::string draft = "auto";  // or ngram, mtp, none, or a model
  std::optional<int> draft_most, draft_least;

  // serve, batch
  serving::HttpOptions http;
  serving::GateOptions gate;
  bool is_strict = false;
  std::string key_file;
  bool needs_no_key = false;
  std::vector<std::string> aliases;
  bool embeds = false;
  bool adapters_start_off = false;
  int slots = 16;
  int max_queue = 1024;
  int kv_tokens = 0;
  std::string cache_folder;
  uint64_t cache_size = 10'000'000'000;

  // embed
  std::optional<std::string> pooling, query, prefix, prompt_name;
  std::optional<bool> normalise;

  // quantize, imatrix, perplexity
  std::optional<std::string> type;
  uint64_t size = 0, shard_size = 0;
  std::vector<std::pair<std::string, std::string>> overrides;  // a part of a name, and a type
  std::vector<AdapterFile> merged_adapters;
  std::string imatrix, base;
  bool fast = false, dry_run = false;
  std::optional<int> chunks;

  // tokenize, logits
  bool no_bos = false;
  std::vector<int> ids, decoder_ids;
  std::optional<int> rows;
  std::string output;

  // bench
  std::vector<int> prompts = {512}, generated = {128}, depths = {0}, parallel = {1};
  std::vector<int> thread_counts = {0}, batch_sizes = {0};
  int runs = 5;
  bool scaling = false;
};

Arguments parse_arguments(int argc, const char* const* argv);

}  // namespace puna::cli
