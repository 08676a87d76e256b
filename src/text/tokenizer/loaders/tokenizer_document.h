#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"

namespace puna {

// The members of a long JSON array or object, each of which is a few strings and numbers.
struct FlatList {
  enum class Shape : uint8_t {
    empty_array,
    text,            // "a"
    one_text,        // ["a"]
    two_texts,       // ["a", "b"]
    text_and_score,  // ["a", -1.5]
    key,             // "a":
    key_and_id,      // "a": 1
    other
  };
  struct Item {
    size_t begin = 0;  // in `bytes`
    uint32_t first_size = 0;
    uint32_t second_size = 0;
    double number = 0;
    Shape shape = Shape::other;
  };

  std::string_view first(const Item& item) const { return {&bytes[item.begin], item.first_size}; }
  std::string_view second(const Item& item) const {
    return {&bytes[item.begin + item.first_size], item.second_size};
  }

  std::string bytes;
  std::vector<Item> items;
};

// A parsed tokenizer.json. Nearly all of the file is the model's `vocab` and `merges`, and a tree
// of those would take most of the time to load it. So they are flat lists, and empty in `root`.
struct TokenizerDocument {
  // `name` is what an error calls the text, which must outlive this.
  TokenizerDocument(std::string_view json, std::string_view name);

  // The whole of the model's `vocab` or `merges`, to quote in an error. It parses the text again.
  Json tree_of(const char* key) const;

  std::string_view text;
  Json root;
  FlatList vocab;
  FlatList merges;
};

}  // namespace puna
