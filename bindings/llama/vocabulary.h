#pragma once

#include <mutex>

#include "loaded_model.h"

// Any thread may use it. Samplers keep it alive.
struct llama_vocab : std::enable_shared_from_this<llama_vocab> {
  explicit llama_vocab(std::shared_ptr<const puna::llama::LoadedModel> loaded);

  struct Piece {
    std::string_view bytes;
    bool is_special;  // a control token, or the unknown one
    bool ends_reply;

    std::string_view shown(bool shows_special) const {
      return is_special && !shows_special ? "" : bytes;
    }
  };
  // A token as the GGUF file lists it.
  struct Entry {
    std::string text;
    float score;
    int attributes;
  };
  // Both throw for an id that is out of range.
  const Piece& piece(llama_token token) const;
  const Entry& entry(llama_token token) const;

  std::vector<llama_token> tokenize(std::string_view text, bool adds_ends, bool special) const;
  llama_token newline() const;

  std::shared_ptr<const puna::llama::LoadedModel> model;
  enum llama_vocab_type type = kNoVocabulary;
  llama_token bos, eos, end_of_turn, separator, padding, mask;
  llama_token infill_prefix, infill_suffix, infill_middle, infill_pad, infill_repo,
      infill_separator;
  bool adds_bos, adds_eos, adds_separator;
  std::vector<llama_token> suppressed;

 private:
  void read_pieces();
  void read_roles();
  llama_token named(const char* key) const;
  llama_token spelled(llama_token known, std::initializer_list<std::string_view> spellings) const;

  std::vector<Piece> pieces_;
  std::map<std::string_view, llama_token> tags_;  // the pieces in brackets
  std::vector<llama_token> ends_;                 // the tokens added around a text, such as BOS
  mutable std::mutex entries_mutex_;
  mutable std::vector<Entry> entries_;  // read when first asked for
};
