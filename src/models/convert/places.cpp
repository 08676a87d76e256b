#include "models/convert/places.h"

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

bool take(std::string_view& text, std::string_view start) {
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
      if (take(text, spelling.substr(0, gap)) &&
          (gap == spelling.npos ||
           (take_number(text, expert) && take(text, spelling.substr(gap + 2)))) &&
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
    if (!take(rest, root)) continue;
    add_matches(mapping, "", rest, found);
    for (const auto& [ours, theirs] : mapping.layer_prefixes) {
      std::string_view text = rest;
      int layer = 0;
      if (!take(text, theirs) || !take_number(text, layer) || !take(text, ".")) continue;
      // T5 numbers the parts of a layer.
      if (take(text, "layer.")) text.remove_prefix(text.find('.') + 1);
      add_matches(mapping, fmt::format("{}{}.", ours, layer), text, found);
    }
  }
}

// With no config.json to go by, a module may be any that some folder type spells so.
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

// A GGUF may join matrices that read the same input.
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

  // Empty unless the file has every piece.
  std::vector<Place> place(const Pieces& pieces, int rows, int columns) const {
    std::vector<Place> places;
    for (Piece piece : pieces) {
      if (piece.rows.empty()) piece.rows = runs_of(0, rows);
      if (piece.columns.empty()) piece.columns = runs_of(0, columns);
      if (std::ranges::max(piece.rows) >= rows || std::ssize(piece.columns) != columns) return {};
      const size_t each = piece.rows.size() / std::max(1, piece.groups);
      for (int group = 0; group < std::max(1, piece.groups); ++group) {
        const int* first = &piece.rows[group * each];
        Place one{"",
                  piece.groups > 0 ? group : module_.expert,
                  0,
                  {first, first + each},
                  piece.columns,
                  piece.transposed};
        if (!locate(piece.name, one)) return {};
        places.push_back(std::move(one));
      }
    }
    size_t placed = 0;
    for (const Place& one : places) placed += one.rows.size();
    return placed == size_t(rows) ? places : std::vector<Place>();
  }

 private:
  // How many rows an expert's matrix has in this tensor; 0 if the place cannot be in it.
  int64_t rows_in(std::string_view name, Place& place) const {
    place.tensor = fmt::format("{}{}.weight", module_.prefix, name);
    const auto found = gguf_.tensors.find(place.tensor);
    if (found == gguf_.tensors.end()) return 0;
    Shape shape = found->second.shape;
    if (shape.size() == 1) shape.insert(shape.begin(), 1);
    if (shape.size() != (place.expert < 0 ? 2 : 3) || place.expert >= shape[0]) return 0;
    if (place.transposed) std::swap(shape[1], shape[2]);
    return shape.back() == std::ssize(place.columns) ? shape.rbegin()[1] : 0;
  }

  bool locate(const std::string& name, Place& place) const {
    const int64_t count = std::ssize(place.rows);
    if (rows_in(name, place) == count) return true;
    for (const auto& [joined, parts] : joined_tensors()) {
      const int64_t from_end = parts.end() - std::ranges::find(parts, name);
      const int64_t all = from_end > 0 ? rows_in(joined, place) : 0;
      // Keys and values have the same size, and so have a gate and what it gates.
      if (all <= from_end * count && (from_end != std::ssize(parts) || all <= count)) continue;
      if (parts[0].starts_with("ffn_") && all != 2 * count) continue;
      place.first_row = from_end == std::ssize(parts) ? 0 : int(all - from_end * count);
      return true;
    }
    return false;
  }

  const Checkpoint& gguf_;
  const Module& module_;
};

}  // namespace

std::vector<Place> places_of(const Checkpoint& gguf, const std::string& module, int rows,
                             int columns) {
  const std::string architecture = gguf.metadata.string("general.architecture");
  const Model settings(gguf, architecture, {}, Purpose::generation);
  const Layout layout = architecture_named(architecture).conversion.layout;
  for (const Module& meaning : meanings_of(architecture, module)) {
    if (rows < 1 || columns < 1) break;
    const Finder finder(gguf, meaning);
    const Pieces pieces = layout(settings, meaning.name, rows);
    std::vector<Place> places = finder.place(pieces, rows, columns);
    // Earlier converters left whole what is now split.
    if (places.empty() && pieces.size() > 1) places = finder.place({{meaning.name}}, rows, columns);
    if (!places.empty()) return places;
  }
  fail("this {} model has no matrix of {} by {} for module {}", architecture, rows, columns,
       quote(module));
}

}  // namespace puna
