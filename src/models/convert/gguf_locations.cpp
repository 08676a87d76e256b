#include "models/convert/gguf_locations.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "models/architecture.h"

namespace puna {
namespace {

// A module by the model function's names.
struct Module {
  std::string prefix;  // of its layer in the GGUF
  std::string name;
  int expert = -1;
};

bool take_prefix(std::string_view& text, std::string_view start) {
  if (!text.starts_with(start)) return false;
  text.remove_prefix(start.size());
  return true;
}

bool take_number(std::string_view& text, int& number) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  text.remove_prefix(end - text.data());
  return error == std::errc() && number >= 0;
}

void add_matches(const FolderMapping& mapping, const std::string& prefix, std::string_view rest,
                 std::vector<Module>& found) {
  for (const auto& [name, spellings] : mapping.tensors) {
    for (const std::string& spelling : alternatives(spellings)) {
      const size_t gap = spelling.find("{}");
      std::string_view text = rest;
      int expert = -1;
      if (take_prefix(text, spelling.substr(0, gap)) &&
          (gap == spelling.npos ||
           (take_number(text, expert) && take_prefix(text, spelling.substr(gap + 2)))) &&
          text.empty()) {
        found.push_back({prefix, name, expert});
      }
    }
  }
}

void add_meanings(const FolderMapping& mapping, std::string_view module,
                  std::vector<Module>& found) {
  for (const std::string& root : mapping.roots) {
    std::string_view rest = module;
    if (!take_prefix(rest, root)) continue;
    add_matches(mapping, "", rest, found);
    for (const auto& [ours, theirs] : mapping.layer_prefixes) {
      std::string_view text = rest;
      int layer = 0;
      if (!take_prefix(text, theirs) || !take_number(text, layer) || !take_prefix(text, "."))
        continue;
      // T5 numbers the parts of a layer.
      if (take_prefix(text, "layer.")) text.remove_prefix(text.find('.') + 1);
      add_matches(mapping, fmt::format("{}{}.", ours, layer), text, found);
    }
  }
}

// Every GGUF name that `module` may stand for. With no config.json at hand, all folder types count.
std::vector<Module> meanings_of(const std::string& architecture, std::string_view module) {
  Metadata config;
  if (architecture == "jina-bert-v2") {
    config.set("position_embedding_type", std::string("alibi"));
    config.set("feed_forward_type", std::string("geglu"));
  }
  std::vector<Module> found;
  for (const auto& type :
       architecture_named(architecture == "t5encoder" ? "t5" : architecture).folder_types) {
    FolderMapping mapping{config};
    type.map(mapping);
    add_meanings(mapping, module, found);
  }
  if (module == "score") found.push_back({"", "cls.output"});
  if (module.ends_with("lm_head")) found.push_back({"", "token_embd"});
  return found;
}

// A GGUF may fuse matrices that read the same input.
struct Joined {
  const char* name;
  std::vector<std::string_view> parts;
};

const std::vector<Joined>& joined_tensors() {
  static const std::vector<Joined> kAll = {
      {"attn_qkv", {"attn_q", "attn_k", "attn_v"}},
      {"ffn_up", {"ffn_gate", "ffn_up"}},
      {"ffn_gate_up_exps", {"ffn_gate_exps", "ffn_up_exps"}},
      {"attn_qkv_gate", {"attn_qkv", "attn_gate"}},
      {"ssm_beta_alpha", {"ssm_beta", "ssm_alpha"}},
      {"hc_attn_down_inject", {"hc_attn_down", "hc_attn_inject"}},
      {"hc_ffn_down_inject", {"hc_ffn_down", "hc_ffn_inject"}},
  };
  return kAll;
}

class Finder {
 public:
  Finder(const Checkpoint& gguf, const Module& module) : gguf_(gguf), module_(module) {}

  // Returns nothing unless the GGUF has all of the parts.
  std::vector<GgufLocation> location(const TensorParts& parts, int rows, int columns) const {
    std::vector<GgufLocation> locations;
    for (TensorPart part : parts) {
      if (part.rows.empty()) part.rows = runs_of(0, rows);
      if (part.columns.empty()) part.columns = runs_of(0, columns);
      if (std::ranges::max(part.rows) >= rows || std::ssize(part.columns) != columns) return {};
      const size_t each = part.rows.size() / std::max(1, part.groups);
      for (int group = 0; group < std::max(1, part.groups); ++group) {
        const int* first = &part.rows[group * each];
        GgufLocation one{"",
                         part.groups > 0 ? group : module_.expert,
                         0,
                         {first, first + each},
                         part.columns,
                         part.transposed};
        if (!locate(part.name, one)) return {};
        locations.push_back(std::move(one));
      }
    }
    size_t placed = 0;
    for (const GgufLocation& one : locations) placed += one.rows.size();
    return placed == size_t(rows) ? locations : std::vector<GgufLocation>();
  }

 private:
  // The rows of tensor `name` (of one expert, for a stack), or 0 if its shape rules it out.
  int64_t rows_in(std::string_view name, GgufLocation& location) const {
    location.tensor = fmt::format("{}{}.weight", module_.prefix, name);
    const auto found = gguf_.tensors.find(location.tensor);
    if (found == gguf_.tensors.end()) return 0;
    Shape shape = found->second.shape;
    if (shape.size() == 1) shape.insert(shape.begin(), 1);
    if (shape.size() != (location.expert < 0 ? 2 : 3) || location.expert >= shape[0]) return 0;
    if (location.transposed) std::swap(shape[1], shape[2]);
    return shape.back() == std::ssize(location.columns) ? shape.rbegin()[1] : 0;
  }

  bool locate(const std::string& name, GgufLocation& location) const {
    const int64_t count = std::ssize(location.rows);
    if (rows_in(name, location) == count) return true;
    for (const auto& [joined, parts] : joined_tensors()) {
      const int64_t from_end = parts.end() - std::ranges::find(parts, name);
      const int64_t all = from_end > 0 ? rows_in(joined, location) : 0;
      // Keys and values have the same size, and so have a gate and what it gates.
      if (all <= from_end * count && (from_end != std::ssize(parts) || all <= count)) continue;
      if (parts[0].starts_with("ffn_") && all != 2 * count) continue;
      location.first_row = from_end == std::ssize(parts) ? 0 : int(all - from_end * count);
      return true;
    }
    return false;
  }

  const Checkpoint& gguf_;
  const Module& module_;
};

}  // namespace

std::vector<GgufLocation> locate_in_gguf(const Checkpoint& gguf, const std::string& module,
                                         int rows, int columns) {
  const std::string architecture = gguf.metadata.string("general.architecture");
  const Model settings(gguf, architecture, {}, Purpose::generation);
  const Layout layout = architecture_named(architecture).conversion.layout;
  for (const Module& meaning : meanings_of(architecture, module)) {
    if (rows < 1 || columns < 1) break;
    const Finder finder(gguf, meaning);
    const TensorParts parts = layout(settings, meaning.name, rows);
    std::vector<GgufLocation> locations = finder.location(parts, rows, columns);
    // Earlier converters left whole what is now split.
    if (locations.empty() && parts.size() > 1)
      locations = finder.location({{meaning.name}}, rows, columns);
    if (!locations.empty()) return locations;
  }
  fail("this {} model has no matrix of {} by {} for module {}", architecture, rows, columns,
       quote(module));
}

}  // namespace puna
