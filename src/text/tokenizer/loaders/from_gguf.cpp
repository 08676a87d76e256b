#include <algorithm>
#include <cctype>
#include <cmath>

#include "base/error.h"
#include "text/tokenizer/bert.h"
#include "text/tokenizer/characters.h"
#include "text/tokenizer/loaders/gguf_families.h"
#include "text/tokenizer/loaders/loaders.h"
#include "text/tokenizer/tokenizer.h"
#include "weights/checkpoint/metadata.h"

namespace puna {
namespace {

// Files often name only one of the tokens that end a reply.
constexpr std::string_view kEndsOfTurn[] = {"<|im_end|>",
                                            "<|eot_id|>",
                                            "<|eom_id|>",
                                            "<|end_of_text|>",
                                            "<|endoftext|>",
                                            "<|end|>",
                                            "<|eot|>",
                                            "<|return|>",
                                            "<|call|>",
                                            "<end_of_turn>",
                                            "<|EOT|>",
                                            "<EOT>",
                                            "<turn|>",
                                            "<|tool_response>",
                                            "<eos>",
                                            "<|calls|>",
                                            "<|flush|>",
                                            "[EOT]",
                                            "[EOS]",
                                            "[e~[",
                                            "<end_of_utterance>",
                                            "<|ifm|im_end|>",
                                            "</s>",
                                            "<｜end▁of▁sentence｜>"};

// Markup that is no ordinary token in any vocabulary.
constexpr std::string_view kKnownMarkup[] = {
    "<think>",         "</think>",         "<tool_call>",     "</tool_call>",
    "<tool_response>", "</tool_response>", "<start_of_turn>", "<end_of_turn>",
    "[INST]",          "[/INST]",          "[TOOL_CALLS]"};

bool contains(std::span<const std::string_view> list, std::string_view text) {
  return std::find(list.begin(), list.end(), text) != list.end();
}

// Whether `text` is a name between `open` and `close`.
bool is_tag(std::string_view text, std::string_view open, std::string_view close) {
  return text.starts_with(open) && text.ends_with(close) &&
         std::any_of(text.begin(), text.end(), [](uint8_t byte) { return std::isalpha(byte); });
}

class GgufReader {
 public:
  explicit GgufReader(const Metadata& metadata)
      : metadata_(metadata),
        tokens_(metadata.strings("tokenizer.ggml.tokens")),
        template_(metadata.find_string("tokenizer.chat_template").value_or("")) {
    if (tokens_.empty() || tokens_.size() > kMaxTokens) {
      fail("'tokenizer.ggml.tokens' has {} tokens; the limits are 1 and {}", tokens_.size(),
           kMaxTokens);
    }
  }

  TokenizerPipeline read_bpe(std::string_view family_name) && {
    const BpeFamily& family = choose_family(family_name);
    read_roles_and_types();
    add_stages(family);
    Bpe::Options options{.ignore_merges = family.ignore_merges,
                         .takes_bytes = pipeline_.ends_in_byte_level()};
    if (family.alphabet != BpeFamily::Alphabet::bytes) {
      options.unknown = find_token({"unknown_token_id"}, "<unk>").value_or(kNoToken);
      options.fuse_unknown = options.byte_fallback =
          family.alphabet == BpeFamily::Alphabet::marked_spaces;
    }
    const Metadata::Strings& merges = metadata_.strings("tokenizer.ggml.merges");
    Bpe& bpe = pipeline_.model.emplace<Bpe>(vocabulary(), options, merges.size());
    uint32_t rank = 0;
    for (const std::string_view merge : merges) {
      const size_t space = merge.find(' ', 1);
      if (space == merge.npos) fail("the merge {} is not a pair of tokens", quote(merge));
      // The converter respells added tokens, which can leave a merge with nothing to apply to.
      bpe.add_merge(merge.substr(0, space), merge.substr(space + 1), rank++);
    }
    mask_takes_space_ = family.mask_takes_space;
    return finish({.bos = family.adds_bos, .separator = family.separates_pair});
  }

  TokenizerPipeline read_sentencepiece(std::string_view scheme) && {
    read_roles_and_types();
    if (flag("remove_extra_whitespaces", false)) {
      fail("'tokenizer.ggml.remove_extra_whitespaces' is not supported");
    }
    const auto unknown = find_token({"unknown_token_id"}, "<unk>");
    pipeline_.bos = find_token({"bos_token_id"}, "<s>");
    pipeline_.eos = find_token({"eos_token_id"}, "</s>");
    pipeline_.model =
        Bpe(vocabulary(),
            {.unknown = unknown.value_or(kNoToken), .fuse_unknown = true, .byte_fallback = true},
            2 * tokens_.size());
    add_merges_by_score();
    mark_spaces(scheme.empty() ? implied_scheme() : std::string(scheme));
    return finish({.bos = true});
  }

  // The converter marks the tokens that begin a word, where WordPiece marks the others.
  TokenizerPipeline read_wordpiece() && {
    read_roles_and_types();
    const bool lowercase = flag("normalizer.lowercase", true);
    BertNormalizer{.strip_accents = flag("normalizer.strip_accents", lowercase),
                   .lowercase = lowercase}
        .add_to(pipeline_.normalizer);
    pipeline_.splitter.emplace_back(SpaceSplitStep{.isolates_punctuation = true});
    respelled_ = tokens_;
    for (size_t id = 0; id < tokens_.size(); ++id) {
      std::string& text = respelled_[id];
      if (text.starts_with(kSpaceMark) && text != kSpaceMark) {
        text.erase(0, kSpaceMark.size());
      } else if (types_[id] == kNormal && !is_tag(text, "[", "]")) {
        text.insert(0, "##");
      }
    }
    const auto require = [&](std::initializer_list<const char*> keys, std::string_view spelling) {
      const auto id = find_token(keys, spelling);
      if (!id) {
        fail("the vocabulary has no {}, and no {} names one", spelling, quote(*keys.begin()));
      }
      return *id;
    };
    pipeline_.model = LongestMatch{trie(), require({"unknown_token_id"}, "[UNK]"), "##", 100};
    const Token first = require({"cls_token_id", "bos_token_id"}, "[CLS]");
    const Token last = require({"seperator_token_id", "eos_token_id"}, "[SEP]");
    const int type = metadata_.find_integer("tokenizer.ggml.token_type_count").value_or(2) > 1;
    TokenizerPipeline pipeline = finish({});
    pipeline.prefix = {first};
    pipeline.suffix = {last};
    pipeline.pair = {
        {first}, {PairPart::kFirstText}, {last}, {PairPart::kSecondText, type}, {last, type}};
    return pipeline;
  }

  TokenizerPipeline read_unigram() && {
    using Kind = NormalizerStep::Kind;
    read_roles_and_types();
    std::vector<NormalizerStep>& steps = pipeline_.normalizer;
    if (flag("normalizer.nfc", false)) steps.push_back({Kind::nfc});
    if (constexpr std::string_view kKey = "tokenizer.ggml.precompiled_charsmap";
        metadata_.has(kKey)) {
      const Metadata::Integers bytes = metadata_.integers(kKey);
      if (!bytes.empty()) steps.push_back({Kind::charsmap, {bytes.begin(), bytes.end()}});
    }
    if (flag("remove_extra_whitespaces", false)) {
      steps.push_back({Kind::replace, " ", Pattern::regex(" {2,}")});
      steps.push_back({Kind::replace, "", Pattern::regex(R"(\A | \z)")});
    }
    mark_spaces(flag("add_space_prefix", true) ? "legacy" : "never");
    pipeline_.eos = find_token({"eos_token_id"}, "</s>");
    Metadata::Numbers scores = read_scores();
    for (size_t id = 0; id < scores.size(); ++id) {
      if (types_[id] != kNormal) scores[id] = 0;  // the lowest score sets the unknown token's
    }
    const Token unknown = find_token({"unknown_token_id"}, "<unk>").value_or(kNoToken);
    pipeline_.model =
        Unigram(trie(), std::move(scores), unknown, std::ranges::count(types_, kByte) > 0);
    // If every path has a token begin at each space mark, the text can be cut there into words.
    const Token mark = pipeline_.find(kSpaceMark);
    const auto crosses = [](const std::string& text) {
      return text.find(kSpaceMark, 1) != text.npos;
    };
    if (mark != kNoToken && mark != unknown && types_[size_t(mark)] == kNormal &&
        std::ranges::none_of(tokens_, crosses)) {
      pipeline_.splitter.emplace_back(
          SplitStep{Pattern::literal(kSpaceMark), SplitStep::Behavior::merged_with_next});
    }
    return finish({.eos = true});
  }

  TokenizerPipeline read_rwkv() && {
    read_roles_and_types();
    for (const std::string& text : tokens_) respelled_.push_back(unescape_python(text, true));
    pipeline_.model = LongestMatch{trie()};
    return finish({});
  }

 private:
  // Which tokens go around raw text and between a pair, unless the file says otherwise.
  struct Ends {
    bool bos = false;
    bool eos = false;
    bool separator = false;
  };

  const Metadata::Strings& spellings() const { return respelled_.empty() ? tokens_ : respelled_; }

  bool flag(const std::string& key, bool absent) const {
    return metadata_.find_flag("tokenizer.ggml." + key).value_or(absent);
  }

  std::optional<Token> find_id(const std::string& name) const {
    const std::string key = "tokenizer.ggml." + name;
    const int64_t id = metadata_.find_integer(key).value_or(-1);
    if (id == -1 || id == UINT32_MAX) return std::nullopt;
    if (id < 0 || id >= std::ssize(tokens_)) {
      fail("{} is {}, but the vocabulary has {} tokens", quote(key), id, tokens_.size());
    }
    return Token(id);
  }

  std::optional<Token> find_token(std::initializer_list<const char*> keys,
                                  std::string_view spelling = {}) const {
    for (const char* key : keys) {
      if (const auto id = find_id(key)) return id;
    }
    const auto found = spelling.empty() ? tokens_.end() : std::ranges::find(tokens_, spelling);
    return found == tokens_.end() ? std::nullopt : std::optional(Token(found - tokens_.begin()));
  }

  void check_length(std::string_view key, size_t size) const {
    if (size != tokens_.size()) {
      fail("{} has {} values for {} tokens", quote(key), size, tokens_.size());
    }
  }

  bool has_token(std::string_view text) const { return pipeline_.find(text) != kNoToken; }

  const BpeFamily& choose_family(std::string_view asked) const {
    constexpr std::string_view kExamples = "llama-bpe, qwen2, tekken, smollm or gpt-2";
    if (!asked.empty()) {
      if (const BpeFamily* family = family_named(asked)) return *family;
      fail("--tokenizer-pre {} is not a known family, such as {}", quote(asked), kExamples);
    }
    const auto name = metadata_.find_string("tokenizer.ggml.pre");
    const BpeFamily* named = family_named(name.value_or(""));
    if (named != nullptr && name != "default") return *named;
    if (const BpeFamily* family = family_of_vocabulary(tokens_)) return *family;
    fail(
        "'tokenizer.ggml.pre' is {}, and the vocabulary is not a known one. Name its family with "
        "--tokenizer-pre, such as {}",
        name ? quote(*name) + ", which is not supported" : "missing", kExamples);
  }

  void add_splits(std::span<const std::string_view> patterns) {
    for (const std::string_view pattern : patterns) {
      if (!pattern.empty()) pipeline_.splitter.emplace_back(SplitStep{Pattern::regex(pattern)});
    }
  }

  void add_stages(const BpeFamily& family) {
    using Kind = NormalizerStep::Kind;
    std::vector<NormalizerStep>& steps = pipeline_.normalizer;
    if (flag("normalizer.nfc", family.nfc)) steps.push_back({Kind::nfc});
    if (flag("normalizer.lowercase", family.lowercase)) steps.push_back({Kind::lowercase});
    if (const auto [pattern, text] = family.replace; !pattern.empty()) {
      steps.push_back({Kind::replace, std::string(text), Pattern::regex(pattern)});
    }
    const bool adds_space = flag("add_space_prefix", false);
    if (family.alphabet == BpeFamily::Alphabet::marked_spaces) {
      mark_spaces(metadata_.find_string("tokenizer.ggml.metaspace.prepend_scheme")
                      .value_or(adds_space ? "always" : std::string(family.scheme)));
    } else if (adds_space) {
      pipeline_.splitter.emplace_back(MarkSpacesStep{" ", MarkSpacesStep::Prefix::every_word});
    }
    if (family.drops_spaces) pipeline_.splitter.emplace_back(SpaceSplitStep());
    add_splits(family.patterns);
    if (family.alphabet == BpeFamily::Alphabet::bytes) {
      pipeline_.splitter.emplace_back(ByteLevelStep());
    }
    add_splits(family.late_patterns);
  }

  // Converters type some control tokens as ordinary ones, and old ones did so with padding too.
  int64_t corrected_type(Token id, int64_t type) const {
    const std::string& text = tokens_[size_t(id)];
    if (text.empty() || (text[0] != '<' && text[0] != '[')) return type;
    if (text.starts_with("[PAD") && text == fmt::format("[PAD{}]", id)) return kUnused;
    if (type != kNormal && type != kUserDefined) return type;
    const auto& ends = pipeline_.end_tokens;
    if (id == pipeline_.bos || std::find(ends.begin(), ends.end(), id) != ends.end() ||
        is_tag(text, "<|", "|>") || is_tag(text, "<｜", "｜>")) {
      return kControl;
    }
    const bool is_markup = type == kNormal && (is_tag(text, "<", ">") || is_tag(text, "[", "]")) &&
                           (contains(kKnownMarkup, text) || template_.find(text) != template_.npos);
    return is_markup ? int64_t(kUserDefined) : type;
  }

  void read_roles_and_types() {
    pipeline_.bos = find_id("bos_token_id");
    pipeline_.eos = find_id("eos_token_id");
    for (const char* key : {"eos_token_id", "eot_token_id", "eom_token_id"}) {
      if (const auto id = find_id(key)) pipeline_.end_tokens.push_back(*id);
    }
    constexpr std::string_view kKey = "tokenizer.ggml.token_type";
    types_ = metadata_.has(kKey) ? metadata_.integers(kKey)
                                 : Metadata::Integers(tokens_.size(), kNormal);
    check_length(kKey, types_.size());
    for (size_t id = 0; id < types_.size(); ++id) {
      types_[id] = corrected_type(Token(id), types_[id]);
    }
  }

  StringMap vocabulary() const {
    StringMap ids(tokens_.size());
    for (size_t id = 0; id < tokens_.size(); ++id) {
      if (types_[id] != kUnused) ids.set(tokens_[id], Token(id));
    }
    return ids;
  }

  SpellingTrie trie() const {
    SpellingTrie ids(tokens_.size());
    for (size_t id = 0; id < tokens_.size(); ++id) {
      if (types_[id] != kUnused) ids.add(spellings()[id], Token(id));
    }
    return ids;
  }

  Metadata::Numbers read_scores() const {
    constexpr std::string_view kKey = "tokenizer.ggml.scores";
    Metadata::Numbers scores =
        metadata_.has(kKey) ? metadata_.numbers(kKey) : Metadata::Numbers(tokens_.size());
    check_length(kKey, scores.size());
    for (size_t id = 0; id < scores.size(); ++id) {
      if (std::isnan(scores[id])) fail("{} is not a number for token {}", quote(kKey), id);
    }
    return scores;
  }

  // Scores for a file that gives every token the same one, as those made from tokenizer.json do.
  // Its ids follow the merge order, except that Llama's and Mistral's runs of spaces merge last.
  Metadata::Numbers scores_from_ids(std::span<const Token> normal) const {
    const auto is_spaces = [&](Token id) {
      const std::string& text = tokens_[size_t(id)];
      return text.size() > kSpaceMark.size() && text.find_first_not_of(kSpaceMark) == text.npos;
    };
    const Token first_run = *std::find_if(normal.begin(), normal.end() - 1, is_spaces);
    const bool spaces_last = first_run < pipeline_.find(kSpaceMark);
    Metadata::Numbers scores(tokens_.size());
    for (const Token id : normal) scores[size_t(id)] = spaces_last && is_spaces(id) ? -1e9 : -id;
    return scores;
  }

  // Any two tokens merge if together they spell a third, and the best score goes first.
  void add_merges_by_score() {
    Bpe& bpe = std::get<Bpe>(pipeline_.model);
    Metadata::Numbers scores = read_scores();
    std::vector<Token> normal;
    for (size_t id = 0; id < tokens_.size(); ++id) {
      if (types_[id] == kNormal) normal.push_back(Token(id));
    }
    if (normal.empty()) return;
    const auto better = [&](Token a, Token b) { return scores[size_t(a)] > scores[size_t(b)]; };
    std::sort(normal.begin(), normal.end(), better);
    if (!better(normal.front(), normal.back())) {
      std::sort(normal.begin(), normal.end());
      scores = scores_from_ids(normal);
      std::sort(normal.begin(), normal.end(), better);
    }

    uint32_t rank = 0;
    for (size_t i = 0; i < normal.size(); ++i) {
      if (i > 0 && better(normal[i - 1], normal[i])) ++rank;
      const std::string_view text = tokens_[size_t(normal[i])];
      if (text.size() > kMaxTokenBytes) {
        fail("token {} is over the limit of {} bytes", quote(text), kMaxTokenBytes);
      }
      for (size_t cut = 0; cut < text.size(); cut += first_character(text.substr(cut)).size) {
        if (cut > 0) bpe.add_merge(text.substr(0, cut), text.substr(cut), rank);
      }
    }
  }

  // The converter records the scheme of a tokenizer.json that has one; those without are "legacy".
  // Older files record none, but Mistral's, which use "first", are known by their chat format.
  std::string implied_scheme() const {
    if (!flag("add_space_prefix", true)) return "never";
    const bool is_mistral = has_token("[INST]") || template_.find("' [INST] '") != template_.npos;
    return metadata_.find_string("tokenizer.ggml.metaspace.prepend_scheme")
        .value_or(is_mistral ? "first" : "legacy");
  }

  // "legacy" puts a space before the text and after each added token, even if one is there.
  void mark_spaces(const std::string& scheme) {
    if (scheme != "legacy" && scheme != "first" && scheme != "always" && scheme != "never") {
      fail("{} is not a SentencePiece scheme: --tokenizer-pre takes legacy, first, always or never",
           quote(scheme));
    }
    MarkSpacesStep step{std::string(kSpaceMark)};
    if (scheme == "legacy") {
      pipeline_.normalizer.push_back({NormalizerStep::Kind::prepend, step.mark});
    } else {
      step.prefix = prefix_of_scheme(scheme);
    }
    pipeline_.splitter.emplace_back(std::move(step));
  }

  void read_added_tokens() {
    // GGUF has no place for `rstrip`, which Phi-3's chat tokens have.
    const bool is_phi3 = has_token("<|placeholder1|>") && has_token("<|assistant|>");
    // In the Harmony format, <|end|> ends a message that another may follow.
    const bool is_harmony = has_token("<|return|>") || has_token("<|calls|>");
    // GLM ends a reply by beginning the next turn.
    const bool is_glm = has_token("<|observation|>");
    const auto ends_reply = [&](std::string_view text, int64_t type) {
      if (text == "</s>") return type == kControl && !has_token("<turn|>");  // or it is HTML
      if (text == "<|end|>") return !is_harmony;
      return contains(kEndsOfTurn, text) ||
             (is_glm && (text == "<|user|>" || text == "<|observation|>"));
    };
    for (size_t id = 0; id < tokens_.size(); ++id) {
      const std::string& text = spellings()[id];
      const int64_t type = types_[id];
      if (type == kUnused) pipeline_.pieces[id] = {};
      if (type != kControl && type != kUnknown && type != kUserDefined) continue;
      pipeline_.added_tokens.push_back(
          {.text = text,
           .id = Token(id),
           .special = type != kUserDefined,
           .lstrip = mask_takes_space_ && (text == "<mask>" || text == "[MASK]"),
           .rstrip = is_phi3 && text != "<unk>" && text != "<s>" && text != "<|endoftext|>"});
      pipeline_.set_added_piece(pipeline_.added_tokens.back());
      if (ends_reply(text, type)) pipeline_.end_tokens.push_back(Token(id));
    }
  }

  // As llama.cpp's server lays out a query and a document.
  void lay_out_pair(bool separated) {
    pipeline_.pair_prompt = metadata_.find_string("tokenizer.chat_template.rerank").value_or("");
    pipeline_.pair.clear();
    const auto add = [&](const std::vector<Token>& ids) {
      for (const Token id : ids) pipeline_.pair.push_back({id});
    };
    add(pipeline_.prefix);
    add({PairPart::kFirstText});
    add(pipeline_.suffix);
    if (const auto id = separated ? find_id("seperator_token_id") : std::nullopt) add({*id});
    add({PairPart::kSecondText});
    add(pipeline_.suffix);
  }

  TokenizerPipeline finish(Ends ends) {
    pipeline_.decode_spellings(
        std::vector<std::string_view>(spellings().begin(), spellings().end()));
    read_added_tokens();
    if (pipeline_.eos) pipeline_.end_tokens.push_back(*pipeline_.eos);
    if (flag("add_bos_token", ends.bos) && pipeline_.bos) pipeline_.prefix = {*pipeline_.bos};
    if (flag("add_eos_token", ends.eos) && pipeline_.eos) pipeline_.suffix = {*pipeline_.eos};
    lay_out_pair(flag("add_sep_token", ends.separator));
    pipeline_.infill = {find_token({"fim_pre_token_id", "prefix_token_id"}),
                        find_token({"fim_suf_token_id", "suffix_token_id"}),
                        find_token({"fim_mid_token_id", "middle_token_id"}),
                        find_id("fim_pad_token_id"),
                        find_id("fim_rep_token_id"),
                        find_id("fim_sep_token_id")};
    return std::move(pipeline_);
  }

  const Metadata& metadata_;
  const Metadata::Strings& tokens_;
  std::string template_;
  Metadata::Integers types_;
  Metadata::Strings respelled_;  // the tokens as the model spells them, if the file does not
  bool mask_takes_space_ = false;
  TokenizerPipeline pipeline_;
};

}  // namespace

TokenizerPipeline read_gguf_pipeline(const Metadata& metadata, std::string_view family) {
  const std::string& model = metadata.string("tokenizer.ggml.model");
  const auto reader = [&] { return GgufReader(metadata); };
  if (model == "gpt2") return reader().read_bpe(family);
  if (model == "llama") return reader().read_sentencepiece(family);
  if (model == "gemma4" || model == "whitespace") {
    return reader().read_bpe(family.empty() ? model : family);
  }
  if (!family.empty()) {
    fail("--tokenizer-pre does not apply to the tokenizer model {}", quote(model));
  }
  if (model == "bert") return reader().read_wordpiece();
  if (model == "t5") return reader().read_unigram();
  if (model == "rwkv") return reader().read_rwkv();
  fail(
      "tokenizer model {} is not supported, only gpt2, llama, gemma4, whitespace, bert, t5 and "
      "rwkv",
      quote(model));
}

Tokenizer Tokenizer::from_gguf(const Metadata& metadata, std::string_view family) {
  return Tokenizer(read_gguf_pipeline(metadata, family));
}

}  // namespace puna
