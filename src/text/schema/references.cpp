#include "text/schema/references.h"
#include "base/percent_coding.h"

#include <charconv>
#include <set>

namespace puna::schema {
namespace {

constexpr size_t kMaxAddress = 2048;
constexpr size_t npos = std::string::npos;
// The keywords whose value is a subschema, or a list of them.
const std::set<std::string_view> kApplicators = {"allOf",
                                                 "anyOf",
                                                 "oneOf",
                                                 "not",
                                                 "if",
                                                 "then",
                                                 "else",  // for any value
                                                 "items",
                                                 "prefixItems",
                                                 "additionalItems",
                                                 "unevaluatedItems",
                                                 "contains",  // for arrays
                                                 "propertyNames",
                                                 "additionalProperties",
                                                 "unevaluatedProperties"};

const std::string* find_text(const Node& node, std::string_view key) {
  const Node* found = find_key(node, key);
  return found != nullptr && found->is_string() ? &found->get_ref<const std::string&>() : nullptr;
}

// RFC 3986, section 5.2, for addresses without their fragments.
std::string join(const std::string& base, std::string address) {
  if (address.empty()) return base;
  if (const size_t mark = address.find_first_of(":/?"); mark != npos && address[mark] == ':') {
    return address;
  }
  if (address.starts_with("//")) return base.substr(0, base.find(':') + 1) + address;
  const size_t host = base.find("//");
  const size_t path = host == npos ? 0 : std::min(base.find('/', host + 2), base.size());
  if (address[0] != '/') {
    const std::string folder = base.substr(path, base.find('?', path) - path);
    address = fmt::format("{}{}{}", folder.starts_with('/') ? "" : "/",
                          folder.substr(0, folder.rfind('/') + 1), address);
  }
  std::string clean;
  for (size_t start = 0; start < address.size();) {
    const size_t end = std::min(address.find('/', start + 1), address.size());
    const std::string_view segment = std::string_view(address).substr(start, end - start);
    if (segment == "/..") {
      clean.erase(std::min(clean.rfind('/'), clean.size()));
    } else if (segment != "/.") {
      clean += segment;
    }
    start = end;
  }
  return base.substr(0, path) + clean;
}

std::string without_tildes(std::string_view text) {
  std::string plain;
  for (size_t i = 0; i < text.size(); ++i) {
    const bool is_escape = text.substr(i, 2) == "~0" || text.substr(i, 2) == "~1";
    plain += is_escape ? "~/"[text[++i] - '0'] : text[i];
  }
  return plain;
}

}  // namespace

References::References(const Node& root) : root_(root) {
  if (const std::string* dialect = find_text(root, "$schema")) {
    for (int draft = 3; draft <= 7; ++draft) {
      if (dialect->find(fmt::format("draft-0{}", draft)) != npos) draft_ = draft;
    }
  }
  index(root, &named_.emplace("", &root).first->first, 0);
  // A $ref may point into these, but their ids must not hide those of real subschemas.
  while (!strays_.empty()) {
    const Visit stray = strays_.back();
    strays_.pop_back();
    index(*stray.node, stray.base, stray.depth);
  }
}

void References::index(const Node& node, const std::string* base, int depth) {
  if (depth > kMaxJsonDepth || !node.is_structured()) return;
  if (node.is_array()) {
    for (const Node& item : node) index(item, base, depth + 1);
    return;
  }
  const bool refers = find_text(node, "$ref") != nullptr;
  const std::string* id = find_text(node, "$id");
  if (id == nullptr && (draft_ <= 4 || depth == 0)) id = find_text(node, "id");
  if (id != nullptr && id->size() + base->size() <= kMaxAddress &&
      !(refers && draft_ <= 7 && depth > 0)) {
    const size_t hash = id->find('#');
    base = &named_.emplace(join(*base, id->substr(0, hash)), &node).first->first;
    if (hash != npos) named_.emplace(*base + id->substr(hash), &node);
  }
  for (const char* keyword : {"$anchor", "$dynamicAnchor"}) {
    if (const std::string* name = find_text(node, keyword)) {
      named_.emplace(*base + "#" + *name, &node);
    }
  }
  if (refers) bases_[&node] = base;
  for (const auto& [key, value] : as_object(node)) {
    if (key == "const" || key == "enum" || key == "default" || key == "examples") continue;
    const bool holds_names = key == "properties" || key == "patternProperties" || key == "$defs" ||
                             key == "definitions" || key.starts_with("dependen");
    if (holds_names && value.is_object()) {
      for (const Node& child : value) index(child, base, depth + 2);
    } else if (kApplicators.contains(key)) {
      index(value, base, depth + 1);
    } else if (value.is_structured()) {
      strays_.push_back({&value, base, depth + 1});
    }
  }
}

const Node* References::follow(const Node* node, std::string_view pointer) {
  while (!pointer.empty()) {
    const size_t end = std::min(pointer.find('/', 1), pointer.size());
    const std::string key = without_tildes(pointer.substr(1, end - 1));
    pointer.remove_prefix(end);
    if (node->is_array()) {
      size_t item = npos;
      const char* last = key.data() + key.size();
      if (std::from_chars(key.data(), last, item).ptr != last || item >= node->size())
        return nullptr;
      node = &(*node)[item];
      continue;
    }
    if (!node->is_object()) return nullptr;
    auto& keys = keys_[node];
    if (keys.empty()) {
      for (const auto& [name, value] : as_object(*node)) keys[name] = &value;
    }
    const auto found = keys.find(key);
    if (found == keys.end()) return nullptr;
    node = found->second;
  }
  return node;
}

const Node& References::target(const Node& schema) {
  const std::string& reference = as_text(*find_key(schema, "$ref"));
  const size_t hash = std::min(reference.find('#'), reference.size());
  const auto base = bases_.find(&schema);
  const std::string address =
      join(base == bases_.end() ? "" : *base->second, reference.substr(0, hash));
  const auto resource = named_.find(address);
  if (resource == named_.end()) {
    fail("{} is outside the schema, and nothing is fetched", quote(reference));
  }
  const std::string fragment =
      percent_decoded(reference.substr(std::min(hash + 1, reference.size())));
  const Node* target = nullptr;
  if (fragment.empty() || fragment[0] == '/') {
    target = follow(resource->second, fragment);
    // Many schemas use ids as mere labels, and still point from the top.
    if (target == nullptr && hash == 0) target = follow(&root_, fragment);
  } else if (const auto anchor = named_.find(address + "#" + fragment); anchor != named_.end()) {
    target = anchor->second;
  }
  if (target == nullptr) fail("{} points to nothing", quote(reference));
  return *target;
}

}  // namespace puna::schema
