#include "models/convert/tokenizer_keys.h"

#include <algorithm>

#include "base/error.h"
#include "base/json.h"
#include "models/convert/llama_cpp_reads.h"
#include "models/convert/tokenizer_probes.h"
#include "models/mapping/gguf_builder.h"
#include "text/tokenizer/characters.h"
#include "text/tokenizer/loaders/gguf_families.h"
#include "text/tokenizer/loaders/loaders.h"
#include "weights/checkpoint/json_settings.h"

namespace puna {
namespace {

using namespace std::string_literals;
using Kind = NormalizerStep::Kind;

class TokenizerWriter {
 public:
  TokenizerWriter(Metadata& gguf, const Path& folder, int vocabulary)
      : gguf_(gguf),
        folder_(folder),
        pipeline_(read_folder_pipeline(folder)),
        model_(std::move(read_json_object(folder / "tokenizer.json").at("model"))),
        tokens_(vocabulary),
        types_(vocabulary, kNormal) {}

  void write() && {
    read_tokens();
    write_special_ids();
    if (const auto* bpe = std::get_if<Bpe>(&pipeline_.model)) {
      write_bpe(bpe->options());
    } else if (const auto* wordpiece = std::get_if<LongestMatch>(&pipeline_.model)) {
      write_wordpiece(*wordpiece);
    } else {
      write_unigram(std::get<Unigram>(pipeline_.model));
    }
    set("tokens", std::move(tokens_));
    set("token_type", std::move(types_));
  }

 private:
  void set(const std::string& key, Metadata::Value value) {
    gguf_.set("tokenizer.ggml." + key, in_single_precision(std::move(value)));
  }
  bool has(Token id) const { return id >= 0 && id < std::ssize(tokens_); }
  void set_id(const std::string& role, std::optional<Token> id) {
    if (id && has(*id)) set(role + "_token_id", int64_t{*id});
  }
  const NormalizerStep* step(Kind kind) const {
    const auto found = std::ranges::find(pipeline_.normalizer, kind, &NormalizerStep::kind);
    return found == pipeline_.normalizer.end() ? nullptr : &*found;
  }

  void read_tokens() {
    const Json& vocabulary = model_.at("vocab");
    Token next = 0;
    for (const auto& item : vocabulary.items()) {
      const Token id = vocabulary.is_array() ? next++ : item.value().get<Token>();
      if (!has(id)) continue;
      tokens_[id] = vocabulary.is_array() ? item.value()[0].get<std::string>() : item.key();
    }
    for (const AddedToken& token : pipeline_.added_tokens) {
      if (!has(token.id)) continue;
      tokens_[token.id] = token.text;
      types_[token.id] = token.special ? kControl : kUserDefined;
    }
    // llama.cpp needs a spelling of its own for each id.
    for (auto id = Token(tokens_.size()); id-- > 0;) {
      if (tokens_[id].empty() || ids_.find(tokens_[id]) != kNoToken) {
        tokens_[id] = fmt::format("[PAD{}]", id);
        types_[id] = kUnused;
      }
      ids_.set(tokens_[id], id);
    }
  }

  void write_special_ids() {
    for (const char* file : {"special_tokens_map.json", "tokenizer_config.json"}) {
      if (!exists(folder_ / file)) continue;
      const Metadata config = read_json_settings(folder_ / file);
      for (const auto& [role, key] : {std::pair{"unknown", "unk_token"s},
                                      {"padding", "pad_token"},
                                      {"seperator", "sep_token"},  // sic
                                      {"cls", "cls_token"},
                                      {"mask", "mask_token"}}) {
        const auto text = config.find_string(config.has(key) ? key : key + ".content");
        if (text) set_id(role, ids_.find(*text));
      }
    }
    // A GGUF can put only BOS before a text, and only EOS after it.
    const bool adds_bos = pipeline_.prefix.size() == 1;
    const bool adds_eos = pipeline_.suffix.size() == 1;
    const std::optional<Token> eos = adds_eos ? pipeline_.suffix[0] : pipeline_.eos;
    set_id("bos", adds_bos ? pipeline_.prefix[0] : pipeline_.bos);
    set_id("eos", eos);
    set("add_bos_token", adds_bos);
    set("add_eos_token", adds_eos);
    std::vector<Token> ends;
    for (const Token id : pipeline_.end_tokens) {
      if (id != eos && std::ranges::count(ends, id) == 0) ends.push_back(id);
    }
    if (!ends.empty()) set_id("eot", ends.back());
    if (ends.size() > 1) set_id("eom", ends.front());
    const auto second = std::ranges::find(pipeline_.pair, PairPart::kSecondText, &PairPart::id);
    const auto first = std::ranges::find(pipeline_.pair, PairPart::kFirstText, &PairPart::id);
    if (adds_eos && second - first == 3) set_id("seperator", second[-1].id);
    set("add_sep_token", adds_eos && second - first == 3);
  }

  void mark_unknown_and_bytes(Token unknown, bool has_bytes) {
    set_id("unknown", unknown);
    if (has(unknown)) types_[unknown] = kUnknown;
    for (size_t id = 0; has_bytes && id < tokens_.size(); ++id) {
      if (byte_of_token(tokens_[id])) types_[id] = kByte;
    }
  }

  std::vector<std::pair<std::string, std::string>> merges() const {
    std::vector<std::pair<std::string, std::string>> all;
    for (const Json& merge : model_.at("merges")) {
      if (merge.is_array()) {
        all.emplace_back(merge[0], merge[1]);
      } else if (const std::string text = merge; !text.starts_with("#version")) {
        all.emplace_back(text.substr(0, text.find(' ')), text.substr(text.find(' ') + 1));
      }
    }
    return all;
  }

  // Where the stages put a space before the text.
  std::string space_scheme() const {
    if (step(Kind::prepend)) return "legacy";
    for (const SplitterStep& splitter : pipeline_.splitter) {
      if (const auto* marker = std::get_if<MarkSpacesStep>(&splitter)) {
        return std::array{"never", "first", "always"}[size_t(marker->prefix)];
      }
    }
    return "never";
  }

  void write_bpe(const Bpe::Options& options) {
    const bool is_gemma4 = gguf_.string("general.architecture") == "gemma4";
    if (!pipeline_.is_byte_level()) mark_unknown_and_bytes(options.unknown, options.byte_fallback);
    set("add_space_prefix", space_scheme() != "never");
    if (!pipeline_.is_byte_level() && options.byte_fallback && !is_gemma4) {
      return write_sentencepiece();
    }
    Metadata::Strings list;
    for (const auto& [left, right] : merges()) list.push_back(fmt::format("{} {}", left, right));
    set("merges", std::move(list));
    set("normalizer.nfc", step(Kind::nfc) != nullptr);
    if (step(Kind::lowercase)) set("normalizer.lowercase", true);
    const std::string family = family_name(options);
    set("model", family == "gemma4" || family == "whitespace" ? family : "gpt2");
    set("pre", family);
  }

  // Picks tokenizer.ggml.pre: the closest of the families that split text as the folder does.
  std::string family_name(const Bpe::Options& options) const {
    Metadata stages;
    for (const auto& [key, value] : gguf_.entries()) {
      if (std::holds_alternative<bool>(value)) stages.set(key, value);
    }
    stages.set("tokenizer.ggml.model", "gpt2"s);
    stages.set("tokenizer.ggml.tokens", Metadata::Strings{"a"});
    stages.set("tokenizer.ggml.merges", Metadata::Strings());
    const BpeFamily* known = family_of_vocabulary(tokens_);
    const bool mask_takes_space = std::ranges::any_of(pipeline_.added_tokens, &AddedToken::lstrip);
    std::string best;
    int best_score = -1;
    for (const BpeFamily& family : all_families()) {
      const std::string name(family.names.substr(0, family.names.find(' ')));
      const int score = 8 * (family.ignore_merges == options.ignore_merges) +
                        4 * (family.mask_takes_space == mask_takes_space) + 2 * (&family == known) +
                        (family.nfc == (step(Kind::nfc) != nullptr));
      if (score > best_score && cut_alike(pipeline_, read_gguf_pipeline(stages, name))) {
        best = name;
        best_score = score;
      }
    }
    if (best.empty()) refuse_for_gguf("the normalizer and pre_tokenizer of this tokenizer.json");
    return best;
  }

  // A token's score is the rank of the first merge that makes it.
  void write_sentencepiece() {
    // Gemma's runs of spaces are added tokens, but text gets them by merges.
    for (size_t id = 0; id < tokens_.size(); ++id) {
      const bool is_spaces = tokens_[id].find_first_not_of(kSpaceMark) == std::string::npos;
      if (is_spaces && types_[id] == kUserDefined) types_[id] = kNormal;
    }
    const auto all = merges();
    Metadata::Numbers scores(tokens_.size(), -double(all.size()));
    for (size_t rank = all.size(); rank-- > 0;) {
      const Token id = ids_.find(all[rank].first + all[rank].second);
      if (has(id)) scores[id] = -double(rank);
    }
    set("model", "llama"s);
    set("pre", "default"s);
    set("scores", std::move(scores));
    if (const std::string scheme = space_scheme(); scheme == "first" || scheme == "always") {
      set("metaspace.prepend_scheme", scheme);
    }
  }

  // A GGUF marks the tokens that begin a word, where WordPiece marks the others.
  void write_wordpiece(const LongestMatch& wordpiece) {
    for (size_t id = 0; id < tokens_.size(); ++id) {
      std::string& text = tokens_[id];
      if (types_[id] != kNormal) continue;
      const bool continues = text.starts_with(wordpiece.continuation) && text != "##";
      text = continues ? text.substr(wordpiece.continuation.size())
                       : fmt::format("{}{}", kSpaceMark, text);
    }
    set("model", "bert"s);
    set("pre", "default"s);
    set_id("unknown", wordpiece.unknown);
    if (!pipeline_.prefix.empty()) set_id("cls", pipeline_.prefix[0]);
    if (!pipeline_.suffix.empty()) set_id("seperator", pipeline_.suffix[0]);
    set("add_sep_token", true);
    set("normalizer.lowercase", step(Kind::lowercase) != nullptr);
    set("normalizer.strip_accents", step(Kind::nfd) != nullptr);
  }

  void write_unigram(const Unigram& unigram) {
    Metadata::Numbers scores(tokens_.size());
    const Json& vocabulary = model_.at("vocab");
    for (size_t id = 0; id < std::min(scores.size(), vocabulary.size()); ++id) {
      scores[id] = vocabulary[id][1];
    }
    const Json unknown = model_.value("unk_id", Json());
    mark_unknown_and_bytes(unknown.is_null() ? kNoToken : unknown.get<Token>(),
                           unigram.has_byte_fallback());
    set("model", "t5"s);
    set("pre", "default"s);
    set("scores", std::move(scores));
    set("add_space_prefix", space_scheme() != "never");
    set("remove_extra_whitespaces", words_of(pipeline_, "a  b") == words_of(pipeline_, "a b"));
    if (step(Kind::nfc)) set("normalizer.nfc", true);
    if (const NormalizerStep* rules = step(Kind::charsmap)) {
      const std::vector<uint8_t> bytes(rules->text.begin(), rules->text.end());
      set("precompiled_charsmap", Metadata::Integers(bytes.begin(), bytes.end()));
    }
  }

  Metadata& gguf_;
  const Path& folder_;
  TokenizerPipeline pipeline_;
  Json model_;
  Metadata::Strings tokens_;
  Metadata::Integers types_;
  StringMap ids_;
};

}  // namespace

void add_tokenizer_keys(Metadata& gguf, const Path& folder, int vocabulary) {
  TokenizerWriter(gguf, folder, vocabulary).write();
}

}  // namespace puna
