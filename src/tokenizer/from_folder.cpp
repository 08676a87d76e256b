#include <charconv>
#include <set>

#include "base/error.h"
#include "checkpoint/json_settings.h"
#include "tokenizer/tokenizer.h"
#include "tokenizer/tokenizer_json.h"

namespace puna {
namespace {

bool is_present(const Path& path) {
  std::error_code ignored;
  return exists(symlink_status(path, ignored));  // a broken link is an error, not an absence
}

// One of the JSON files beside tokenizer.json. It is empty if the folder lacks it.
struct Settings {
  explicit Settings(const Path& file) : path(file.string()) {
    if (is_present(file)) values = read_json_settings(file);
  }

  // A token is named by a string, or by an object with that string as its content.
  std::optional<std::string> token(const std::string& key) const {
    return with_context(
        path, [&] { return values.find_string(values.has(key) ? key : key + ".content"); });
  }

  Metadata::Integers ids(const std::string& key) const {
    return with_context(
        path, [&] { return values.has(key) ? values.integers(key) : Metadata::Integers(); });
  }

  std::string path;
  Metadata values;
};

const AddedToken* find_added(const TokenizerPipeline& pipeline, std::string_view text) {
  for (const AddedToken& token : pipeline.added_tokens) {
    if (token.text == text) return &token;
  }
  return nullptr;
}

// Some fine-tunes list their chat tokens only in tokenizer_config.json, from where transformers
// adds them. Their templates need them, though tokenizer.json alone decides raw text.
void add_configured_tokens(const Metadata& config, TokenizerPipeline& pipeline) {
  constexpr std::string_view kList = "added_tokens_decoder.";
  std::set<std::string> known;
  for (const AddedToken& token : pipeline.added_tokens) known.insert(token.text);
  const size_t file_size = pipeline.pieces.size();

  for (const auto& entry : config.entries()) {
    const std::string& key = entry.first;
    if (!key.starts_with(kList)) continue;
    size_t listed = kMaxTokens;
    const char* end = key.data() + key.size();
    const char* field = std::from_chars(key.data() + kList.size(), end, listed).ptr;
    if (std::string_view(field, end) != ".content") continue;
    const std::string& text = config.string(key);
    if (text.empty() || !known.insert(text).second) continue;

    Token id = pipeline.model.find(text);
    if (id == kNoToken && listed >= file_size && listed < kMaxTokens) id = Token(listed);
    if (id == kNoToken) continue;
    const auto flag = [&](const char* name) {
      return config.find_flag(std::string(key.data(), field) + name).value_or(false);
    };
    pipeline.added_tokens.push_back({.text = text,
                                     .id = id,
                                     .special = flag(".special"),
                                     .chat_only = true,
                                     .normalized = flag(".normalized"),
                                     .lstrip = flag(".lstrip"),
                                     .rstrip = flag(".rstrip"),
                                     .single_word = flag(".single_word")});
    pipeline.set_added_piece(pipeline.added_tokens.back());
  }
}

std::optional<Token> named_token(const std::string& text, TokenizerPipeline& pipeline) {
  if (const AddedToken* added = find_added(pipeline, text)) return added->id;
  const Token id = pipeline.model.find(text);
  if (id == kNoToken) return std::nullopt;
  pipeline.added_tokens.push_back({.text = text, .id = id, .special = true, .chat_only = true});
  pipeline.set_added_piece(pipeline.added_tokens.back());
  return id;
}

void read_settings(const Path& folder, TokenizerPipeline& pipeline) {
  const Settings config(folder / "tokenizer_config.json");
  const Settings token_map(folder / "special_tokens_map.json");
  const Settings generation(folder / "generation_config.json");
  const Settings model(folder / "config.json");
  with_context(config.path, [&] { add_configured_tokens(config.values, pipeline); });

  const auto listed_ids = [&](const std::string& key) {
    std::vector<Token> tokens;
    for (const int64_t id : (generation.values.has(key) ? generation : model).ids(key)) {
      if (id >= 0 && id < std::ssize(pipeline.pieces)) tokens.push_back(Token(id));
    }
    return tokens;
  };
  const auto role = [&](const std::string& key) -> std::optional<Token> {
    for (const Settings* settings : {&config, &token_map}) {
      const auto text = settings->token(key);
      if (const auto id = text ? named_token(*text, pipeline) : std::nullopt) return id;
    }
    const std::vector<Token> ids = listed_ids(key + "_id");
    if (ids.empty() || config.values.is_null(key)) return std::nullopt;
    return ids.front();
  };
  pipeline.bos = role("bos_token");
  pipeline.eos = role("eos_token");
  pipeline.end_tokens = listed_ids("eos_token_id");
  if (pipeline.eos) pipeline.end_tokens.push_back(*pipeline.eos);
}

}  // namespace

Tokenizer Tokenizer::from_json(std::string_view json) {
  return Tokenizer(parse_tokenizer_json(json, "tokenizer.json"));
}

Tokenizer Tokenizer::from_folder(const Path& folder) {
  const Path file = folder / "tokenizer.json";
  if (!is_present(file)) {
    for (const char* other : {"tokenizer.model", "tekken.json", "vocab.json"}) {
      if (!is_present(folder / other)) continue;
      fail(
          "{} has {} but no tokenizer.json, which Puna needs. Write one with transformers: "
          "AutoTokenizer.from_pretrained(FOLDER).save_pretrained(FOLDER)",
          folder.string(), other);
    }
    fail("{} has no tokenizer.json; copy it from the model's repository", folder.string());
  }
  TokenizerPipeline pipeline = parse_tokenizer_json(read_text(file), file.string());
  read_settings(folder, pipeline);
  return with_context(file.string(), [&] { return Tokenizer(std::move(pipeline)); });
}

}  // namespace puna
