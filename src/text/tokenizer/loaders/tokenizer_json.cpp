#include "text/tokenizer/loaders/loaders.h"

#include <cmath>
#include <map>

#include "base/error.h"
#include "base/json.h"
#include "text/tokenizer/bert.h"
#include "text/tokenizer/characters.h"
#include "text/tokenizer/loaders/tokenizer_document.h"

namespace puna {
namespace {

using Behavior = SplitStep::Behavior;

constexpr size_t kMaxSteps = 64;
constexpr size_t kMaxTemplateTokens = 64;

// Null counts as missing.
const Json* find(const Json& object, std::string_view key) {
  if (!object.is_object()) {
    fail("an object with {} is wanted, not {}", quote(key), object.type_name());
  }
  const auto found = object.find(key);
  return found == object.end() || found->is_null() ? nullptr : &*found;
}

const Json& field(const Json& object, std::string_view key, Json::value_t type) {
  const Json* value = find(object, key);
  if (value == nullptr) fail("{} is missing", quote(key));
  if (value->type() != type) fail("{} should be a JSON {}", quote(key), Json(type).type_name());
  return *value;
}

const Json& object_field(const Json& object, std::string_view key) {
  return field(object, key, Json::value_t::object);
}

const Json& list_field(const Json& object, std::string_view key) {
  return field(object, key, Json::value_t::array);
}

std::string_view text_field(const Json& object, std::string_view key) {
  return field(object, key, Json::value_t::string).get_ref<const std::string&>();
}

std::string_view text_field(const Json& object, std::string_view key, std::string_view absent) {
  return find(object, key) ? text_field(object, key) : absent;
}

bool flag_field(const Json& object, std::string_view key, bool absent = false) {
  return find(object, key) ? field(object, key, Json::value_t::boolean).get<bool>() : absent;
}

[[noreturn]] void refuse_id(const Json& json, size_t limit) {
  fail("{} is not a token id below {}", quote(json.dump()), limit);
}

Token to_id(const Json& json, size_t limit) {
  if (!json.is_number_unsigned() || json.get<uint64_t>() >= limit) refuse_id(json, limit);
  return json.get<Token>();
}

template <class T>
T choose(std::string_view what, std::string_view name,
         std::initializer_list<std::pair<std::string_view, T>> choices) {
  for (const auto& [known, value] : choices) {
    if (known == name) return value;
  }
  fail("{} {} is not supported", what, quote(name));
}

// Calls `read(type, step)` for the stage under `key`, or for each step if it is a Sequence.
template <class Read>
void read_stage(const Json& root, std::string_view key, std::string_view list_key, Read read) {
  std::vector<const Json*> pending;
  if (const Json* stage = find(root, key)) pending.push_back(stage);
  with_context(key, [&] {
    for (size_t count = 0; !pending.empty(); ++count) {
      if (count == kMaxSteps) fail("it has more than the limit of {} steps", kMaxSteps);
      const Json& step = *pending.back();
      pending.pop_back();
      const std::string_view type = text_field(step, "type");
      if (type == "Sequence") {
        const Json& steps = list_field(step, list_key);
        for (size_t i = steps.size(); i-- > 0;) pending.push_back(&steps[i]);
      } else {
        read(type, step);
      }
    }
  });
}

Pattern read_pattern(const Json& step) {
  const Json& pattern = object_field(step, "pattern");
  return find(pattern, "Regex") ? Pattern::regex(text_field(pattern, "Regex"))
                                : Pattern::literal(text_field(pattern, "String"));
}

std::string from_base64(std::string_view text) {
  constexpr std::string_view kDigits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string bytes;
  uint32_t held = 0;
  int bits = 0;
  for (const char digit : text.substr(0, text.find('='))) {
    const size_t value = kDigits.find(digit);
    if (value == kDigits.npos) fail("{} is not Base64", quote(text));
    held = held << 6 | uint32_t(value);
    if ((bits += 6) >= 8) bytes += char(held >> (bits -= 8));
  }
  return bytes;
}

void read_normalizer(std::string_view type, const Json& step, std::vector<NormalizerStep>& steps) {
  using Kind = NormalizerStep::Kind;
  if (type == "Prepend") {
    steps.push_back({Kind::prepend, std::string(text_field(step, "prepend"))});
  } else if (type == "Replace") {
    steps.push_back({Kind::replace, std::string(text_field(step, "content")), read_pattern(step)});
  } else if (type == "BertNormalizer") {
    const bool lowercase = flag_field(step, "lowercase", true);
    BertNormalizer{flag_field(step, "clean_text", true),
                   flag_field(step, "handle_chinese_chars", true),
                   flag_field(step, "strip_accents", lowercase), lowercase}
        .add_to(steps);
  } else if (type == "Precompiled") {
    const std::string rules = from_base64(text_field(step, "precompiled_charsmap", ""));
    if (!rules.empty()) steps.push_back({Kind::charsmap, rules});
  } else if (type == "Strip") {
    if (flag_field(step, "strip_left")) steps.push_back({Kind::strip_left});
    if (flag_field(step, "strip_right")) steps.push_back({Kind::strip_right});
  } else {
    steps.push_back({choose<Kind>("type", type,
                                  {{"NFC", Kind::nfc},
                                   {"NFD", Kind::nfd},
                                   {"NFKC", Kind::nfkc},
                                   {"NFKD", Kind::nfkd},
                                   {"Lowercase", Kind::lowercase}})});
  }
}

Behavior read_behavior(const Json& step) {
  return choose<Behavior>("behavior", text_field(step, "behavior", "Isolated"),
                          {{"Isolated", Behavior::isolated},
                           {"Removed", Behavior::removed},
                           {"MergedWithPrevious", Behavior::merged_with_previous},
                           {"MergedWithNext", Behavior::merged_with_next},
                           {"Contiguous", Behavior::contiguous}});
}

void read_metaspace(const Json& step, std::vector<SplitterStep>& steps) {
  const std::string mark(text_field(step, "replacement"));
  if (mark.empty() || first_character(mark).size != mark.size()) {
    fail("the replacement {} should be one character", quote(mark));
  }
  const char* older_scheme = flag_field(step, "add_prefix_space", true) ? "always" : "never";
  steps.push_back(
      MarkSpacesStep{mark, prefix_of_scheme(text_field(step, "prepend_scheme", older_scheme))});
  if (flag_field(step, "split", true)) {
    steps.emplace_back(SplitStep{Pattern::literal(mark), Behavior::merged_with_next});
  }
}

void read_splitter(std::string_view type, const Json& step, std::vector<SplitterStep>& steps) {
  const auto split = [&](std::string_view regex, Behavior behavior, bool invert = false) {
    steps.emplace_back(SplitStep{Pattern::regex(regex), behavior, invert});
  };
  if (type == "ByteLevel") {
    if (flag_field(step, "add_prefix_space")) {
      steps.emplace_back(MarkSpacesStep{" ", MarkSpacesStep::Prefix::every_word});
    }
    if (flag_field(step, "use_regex", true)) split(kGpt2Words, Behavior::isolated);
    for (const SplitterStep& earlier : steps) {
      if (std::holds_alternative<ByteLevelStep>(earlier)) {
        fail("a second ByteLevel is not supported");
      }
    }
    steps.emplace_back(ByteLevelStep());
  } else if (type == "Split") {
    steps.emplace_back(
        SplitStep{read_pattern(step), read_behavior(step), flag_field(step, "invert")});
  } else if (type == "Metaspace") {
    read_metaspace(step, steps);
  } else if (type == "Digits") {
    split(kDigit,
          flag_field(step, "individual_digits") ? Behavior::isolated : Behavior::contiguous);
  } else if (type == "Punctuation") {
    steps.emplace_back(SplitStep{Pattern::character(kIsPunctuation), read_behavior(step)});
  } else if (type == "BertPreTokenizer") {
    steps.emplace_back(SpaceSplitStep{.isolates_punctuation = true});
  } else if (type == "Whitespace") {
    split(kWordsAndSymbols, Behavior::removed, true);
  } else if (type == "WhitespaceSplit") {
    steps.emplace_back(SpaceSplitStep());
  } else {
    fail("type {} is not supported", quote(type));
  }
}

// Either "left right" or ["left", "right"].
std::pair<std::string_view, std::string_view> read_merge(const TokenizerDocument& file,
                                                         size_t index) {
  const FlatList::Item& merge = file.merges.items[index];
  const std::string_view text = file.merges.first(merge);
  if (merge.shape == FlatList::Shape::two_texts) return {text, file.merges.second(merge)};
  const size_t space = merge.shape == FlatList::Shape::text ? text.find(' ') : text.npos;
  if (space != text.npos) return {text.substr(0, space), text.substr(space + 1)};
  fail("the merge {} is not a pair of tokens", quote(file.tree_of("merges")[index].dump()));
}

struct JsonVocabulary {
  StringMap ids;
  std::vector<std::string_view> spellings;  // for each id
};

JsonVocabulary read_vocabulary(const Json& model, const TokenizerDocument& file) {
  object_field(model, "vocab");
  const FlatList& list = file.vocab;
  StringMap ids(list.items.size());
  for (const FlatList::Item& item : list.items) {
    if (item.shape != FlatList::Shape::key_and_id || item.number >= kMaxTokens) {
      refuse_id(file.tree_of("vocab")[std::string(list.first(item))], kMaxTokens);
    }
    ids.set(list.first(item), Token(item.number));
  }
  // A repeated spelling has its last id, and a repeated id has the spelling that sorts last.
  std::vector<std::string_view> spellings(ids.size());
  for (const FlatList::Item& item : list.items) {
    const auto id = size_t(item.number);
    if (ids.size() < list.items.size() && ids.find(list.first(item)) != Token(id)) continue;
    if (id >= spellings.size()) spellings.resize(id + 1);
    spellings[id] = std::max(spellings[id], list.first(item));
  }
  return {std::move(ids), std::move(spellings)};
}

// Each model's reader returns the number of tokens in `vocab`.
size_t read_wordpiece(const Json& model, const TokenizerDocument& file,
                      TokenizerPipeline& pipeline) {
  const auto [ids, spellings] = read_vocabulary(model, file);
  auto& wordpiece = pipeline.model.emplace<LongestMatch>(LongestMatch{SpellingTrie(ids.size())});
  for (const FlatList::Item& item : file.vocab.items) {
    wordpiece.vocabulary.add(file.vocab.first(item), Token(item.number));
  }
  const std::string_view unknown = text_field(model, "unk_token");
  wordpiece.unknown = wordpiece.find(unknown);
  if (wordpiece.unknown == kNoToken) fail("'vocab' lacks the unknown token {}", quote(unknown));
  wordpiece.continuation = text_field(model, "continuing_subword_prefix");
  wordpiece.max_word_characters =
      field(model, "max_input_chars_per_word", Json::value_t::number_unsigned).get<size_t>();
  pipeline.decode_spellings(spellings);
  return ids.size();
}

// The `tokenizers` library parses a number by dividing its digits by a power of ten, which can
// change the last bit. That bit breaks ties between Unigram paths, as in "-------".
double as_the_library_reads(double score) {
  const std::string text = fmt::format("{}", std::abs(score));
  const size_t point = text.find('.');
  if (point == text.npos || text.find('e') != text.npos) return score;
  double divisor = 1;
  for (size_t i = point + 1; i < text.size(); ++i) divisor *= 10;
  const auto digits = double(std::stoull(std::string(text).erase(point, 1)));
  return std::copysign(digits / divisor, score);
}

size_t read_unigram(const Json& model, const TokenizerDocument& file, TokenizerPipeline& pipeline) {
  list_field(model, "vocab");
  const std::vector<FlatList::Item>& entries = file.vocab.items;
  if (entries.size() > kMaxTokens) fail("'vocab' is over the limit of {} tokens", kMaxTokens);
  SpellingTrie vocabulary(entries.size());
  std::vector<std::string_view> spellings;
  std::vector<double> scores;
  for (const FlatList::Item& entry : entries) {
    if (entry.shape != FlatList::Shape::text_and_score) {
      fail("{} is not a token and its score", quote(file.tree_of("vocab")[scores.size()].dump()));
    }
    spellings.push_back(file.vocab.first(entry));
    vocabulary.add(spellings.back(), Token(scores.size()));
    scores.push_back(as_the_library_reads(entry.number));
  }
  const Json* unknown = find(model, "unk_id");
  pipeline.model = Unigram(std::move(vocabulary), std::move(scores),
                           unknown ? to_id(*unknown, entries.size()) : kNoToken,
                           flag_field(model, "byte_fallback"));
  pipeline.decode_spellings(spellings);
  return entries.size();
}

size_t read_bpe(const Json& model, const TokenizerDocument& file, TokenizerPipeline& pipeline) {
  if (const Json* dropout = find(model, "dropout"); dropout && *dropout != 0) {
    fail("'dropout' is not supported, as it makes the ids random; set it to null");
  }
  for (const char* key : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!text_field(model, key, "").empty()) fail("{} is not supported", quote(key));
  }
  auto [vocabulary, spellings] = read_vocabulary(model, file);
  const size_t size = vocabulary.size();

  Bpe::Options options{.fuse_unknown = flag_field(model, "fuse_unk"),
                       .byte_fallback = flag_field(model, "byte_fallback"),
                       .ignore_merges = flag_field(model, "ignore_merges"),
                       .takes_bytes = pipeline.ends_in_byte_level()};
  if (find(model, "unk_token")) options.unknown = vocabulary.find(text_field(model, "unk_token"));

  list_field(model, "merges");
  const std::vector<FlatList::Item>& merges = file.merges.items;
  Bpe& bpe = pipeline.model.emplace<Bpe>(std::move(vocabulary), options, merges.size());
  uint32_t rank = 0;
  for (size_t i = 0; i < merges.size(); ++i) {
    const bool is_text = merges[i].shape == FlatList::Shape::text;
    if (is_text && file.merges.first(merges[i]).starts_with("#version")) continue;
    const auto [left, right] = read_merge(file, i);
    if (!bpe.add_merge(left, right, rank++)) {
      fail("the merge of {} and {} needs a token that 'vocab' lacks", quote(left), quote(right));
    }
  }
  pipeline.decode_spellings(spellings);
  return size;
}

size_t read_model(const Json& model, const TokenizerDocument& file, TokenizerPipeline& pipeline) {
  // Old files name no type.
  const char* implied = find(model, "merges")                     ? "BPE"
                        : find(model, "max_input_chars_per_word") ? "WordPiece"
                                                                  : "Unigram";
  const auto read = choose<decltype(&read_bpe)>(
      "type", text_field(model, "type", implied),
      {{"BPE", read_bpe}, {"WordPiece", read_wordpiece}, {"Unigram", read_unigram}});
  return read(model, file, pipeline);
}

// The `tokenizers` library ignores the ids in the file: a token that is not in the model's
// vocabulary gets the next free one.
void read_added_tokens(const Json& list, Token next_id, TokenizerPipeline& pipeline) {
  if (list.size() > kMaxTokens) fail("there are more than the limit of {}", kMaxTokens);
  std::map<std::string_view, size_t> positions;
  for (const Json& entry : list) {
    const std::string_view text = text_field(entry, "content");
    if (text.empty()) continue;
    const bool special = flag_field(entry, "special");
    const auto [position, is_new] = positions.emplace(text, pipeline.added_tokens.size());
    if (is_new) {
      const Token known = pipeline.find(text);
      pipeline.added_tokens.push_back({std::string(text), known != kNoToken ? known : next_id++});
    }
    AddedToken& token = pipeline.added_tokens[position->second];
    token.special |= special;
    token.normalized = flag_field(entry, "normalized", !special);
    token.lstrip = flag_field(entry, "lstrip");
    token.rstrip = flag_field(entry, "rstrip");
    token.single_word = flag_field(entry, "single_word");
    pipeline.set_added_piece(token);
  }
}

std::vector<PairPart> read_template(const Json& step, std::string_view key, size_t tokens) {
  std::vector<PairPart> parts;
  for (const Json& item : list_field(step, key)) {
    const bool is_text = find(item, "Sequence") != nullptr;
    const Json& part = object_field(item, is_text ? "Sequence" : "SpecialToken");
    const std::string_view name = is_text ? text_field(part, "id", "A") : text_field(part, "id");
    const int type = find(part, "type_id") ? to_id(part["type_id"], kMaxTokens) : 0;
    if (is_text) {
      parts.push_back({name == "A" ? PairPart::kFirstText : PairPart::kSecondText, type});
    } else {
      const Json& token = object_field(object_field(step, "special_tokens"), name);
      for (const Json& id : list_field(token, "ids")) parts.push_back({to_id(id, tokens), type});
    }
    if (parts.size() > kMaxTemplateTokens) {
      fail("it adds over the limit of {} tokens", kMaxTemplateTokens);
    }
  }
  return parts;
}

void read_post_processor(std::string_view type, const Json& step, TokenizerPipeline& pipeline) {
  if (type == "ByteLevel") return;  // which changes only offsets
  std::vector<PairPart> single;
  std::vector<PairPart> pair;
  if (type == "TemplateProcessing") {
    single = read_template(step, "single", pipeline.pieces.size());
    if (find(step, "pair")) pair = read_template(step, "pair", pipeline.pieces.size());
  } else if (type == "RobertaProcessing" || type == "BertProcessing") {
    const auto id_of = [&](const char* key) {
      const Json& token = list_field(step, key);
      if (token.size() != 2) fail("{} should be a token and its id", quote(key));
      return to_id(token[1], pipeline.pieces.size());
    };
    const Token first = id_of("cls");
    const Token separator = id_of("sep");
    const bool is_bert = type == "BertProcessing";
    pair = single = {{first}, {PairPart::kFirstText}, {separator}};
    if (!is_bert) pair.push_back({separator});
    pair.insert(pair.end(), {{PairPart::kSecondText, is_bert}, {separator, is_bert}});
  } else {
    fail("type {} is not supported", quote(type));
  }

  const bool is_first = pipeline.prefix.empty() && pipeline.suffix.empty();
  pipeline.pair = is_first ? pair : std::vector<PairPart>();
  int texts = 0;
  std::vector<Token> before;
  for (const PairPart& part : single) {
    if (part.id < 0) {
      ++texts;
    } else {
      (texts == 0 ? before : pipeline.suffix).push_back(part.id);
    }
  }
  if (texts != 1) fail("a template that holds the text {} times is not supported", texts);
  pipeline.prefix.insert(pipeline.prefix.begin(), before.begin(), before.end());
}

TokenizerPipeline read_pipeline(const TokenizerDocument& file) {
  const Json& root = file.root;
  TokenizerPipeline pipeline;
  const Json& model = object_field(root, "model");
  read_stage(root, "normalizer", "normalizers", [&](std::string_view type, const Json& step) {
    read_normalizer(type, step, pipeline.normalizer);
  });
  read_stage(root, "pre_tokenizer", "pretokenizers", [&](std::string_view type, const Json& step) {
    read_splitter(type, step, pipeline.splitter);
  });
  const auto first_free =
      Token(with_context("model", [&] { return read_model(model, file, pipeline); }));
  if (find(root, "added_tokens")) {
    const Json& list = list_field(root, "added_tokens");
    with_context("added_tokens", [&] { read_added_tokens(list, first_free, pipeline); });
  }
  read_stage(root, "post_processor", "processors", [&](std::string_view type, const Json& step) {
    read_post_processor(type, step, pipeline);
  });
  return pipeline;
}

}  // namespace

TokenizerPipeline parse_tokenizer_json(std::string_view text, std::string_view name) {
  const TokenizerDocument file(text, name);
  return with_context(name, [&] { return read_pipeline(file); });
}

}  // namespace puna
