#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "text/tokenizer/loaders/loaders.h"
#include "text/tokenizer/tokenizer.h"
#include "weights/checkpoint/json_settings.h"

namespace puna {
namespace {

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

// Some fine-tunes list their chat tokens only in the settings, from where transformers adds them.
// Their templates need them, though tokenizer.json alone decides raw text.
class ChatTokens {
 public:
  explicit ChatTokens(TokenizerPipeline& pipeline)
      : pipeline_(pipeline), file_size_(pipeline.pieces.size()) {
    for (const AddedToken& token : pipeline.added_tokens) added_.set(token.text, token.id);
  }

  // Gives the token's id, if it has one. `listed_id` serves for one that tokenizer.json lacks.
  std::optional<Token> add(AddedToken token, size_t listed_id = kMaxTokens) {
    if (const Token known = added_.find(token.text); known != kNoToken) return known;
    token.id = pipeline_.find(token.text);
    if (token.id == kNoToken && listed_id >= file_size_ && listed_id < kMaxTokens) {
      token.id = Token(listed_id);
    }
    if (token.id == kNoToken || token.text.empty()) return std::nullopt;
    token.chat_only = true;
    added_.set(token.text, token.id);
    pipeline_.set_added_piece(token);
    pipeline_.added_tokens.push_back(token);
    return token.id;
  }

  std::optional<Token> add_special(const std::string& text) {
    return add({.text = text, .special = true});
  }

  void add_all(const Metadata& settings) {
    constexpr std::string_view kById = "added_tokens_decoder.";
    for (const auto& entry : settings.entries()) {
      const std::string& key = entry.first;
      if (!key.starts_with(kById)) continue;
      size_t id = kMaxTokens;
      const char* end = key.data() + key.size();
      const char* field = std::from_chars(key.data() + kById.size(), end, id).ptr;
      if (std::string_view(field, end) != ".content") continue;
      const auto flag = [&](const char* name) {
        return settings.find_flag(std::string(key.data(), field) + name).value_or(false);
      };
      add({.text = settings.string(key),
           .special = flag(".special"),
           .normalized = flag(".normalized"),
           .lstrip = flag(".lstrip"),
           .rstrip = flag(".rstrip"),
           .single_word = flag(".single_word")},
          id);
    }
    for (const char* key : {"additional_special_tokens", "extra_special_tokens"}) {
      const auto found = settings.entries().find(key);
      if (found == settings.entries().end()) continue;
      if (const auto* texts = std::get_if<Metadata::Strings>(&found->second)) {
        for (const std::string& text : *texts) add_special(text);
      }
    }
  }

 private:
  TokenizerPipeline& pipeline_;
  size_t file_size_;
  StringMap added_;
};

void read_settings(const Path& folder, TokenizerPipeline& pipeline) {
  const Settings config(folder / "tokenizer_config.json");
  const Settings token_map(folder / "special_tokens_map.json");
  const Settings generation(folder / "generation_config.json");
  const Settings model(folder / "config.json");
  ChatTokens chat_tokens(pipeline);
  for (const Settings* settings : {&config, &token_map}) {
    with_context(settings->path, [&] { chat_tokens.add_all(settings->values); });
  }

  const auto listed_ids = [&](const std::string& key) {
    std::vector<Token> tokens;
    const auto ids = generation.values.has(key) ? generation.ids(key)
                     : model.values.has(key)    ? model.ids(key)
                                                : model.ids("text_config." + key);
    for (const int64_t id : ids) {
      if (id >= 0 && id < std::ssize(pipeline.pieces)) tokens.push_back(Token(id));
    }
    return tokens;
  };
  const auto role = [&](const std::string& key) -> std::optional<Token> {
    for (const Settings* settings : {&config, &token_map}) {
      if (const auto id = chat_tokens.add_special(settings->token(key).value_or(""))) return id;
    }
    const std::vector<Token> ids = listed_ids(key + "_id");
    if (ids.empty() || config.values.is_null(key)) return std::nullopt;
    return ids.front();
  };
  pipeline.bos = role("bos_token");
  pipeline.eos = role("eos_token");
  std::ranges::copy(listed_ids("eos_token_id"), std::back_inserter(pipeline.end_tokens));
  // Some of Gemma's folders list only the end of a document.
  for (const AddedToken& token : pipeline.added_tokens) {
    if (token.text == "<end_of_turn>" || token.text == "<turn|>") {
      pipeline.end_tokens.push_back(token.id);
    }
  }
  if (pipeline.eos) pipeline.end_tokens.push_back(*pipeline.eos);
  for (const Token id : pipeline.end_tokens) {
    const std::string text(pipeline.piece(id));
    if (looks_structural(text)) chat_tokens.add_special(text);
  }
}

}  // namespace

Tokenizer Tokenizer::from_json(std::string_view json) {
  return Tokenizer(parse_tokenizer_json(json, "tokenizer.json"));
}

TokenizerPipeline read_folder_pipeline(const Path& folder) {
  const Path rwkv_file = folder / "rwkv_vocab_v20230424.txt";
  const bool is_rwkv = is_present(rwkv_file);
  const Path file = is_rwkv ? rwkv_file : folder / "tokenizer.json";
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
  const std::string text = read_text(file);
  TokenizerPipeline pipeline =
      is_rwkv ? with_context(file.string(), [&] { return parse_rwkv_vocabulary(text); })
              : parse_tokenizer_json(text, file.string());
  read_settings(folder, pipeline);
  return pipeline;
}

Tokenizer Tokenizer::from_folder(const Path& folder) {
  TokenizerPipeline pipeline = read_folder_pipeline(folder);
  return with_context(folder.string(), [&] { return Tokenizer(std::move(pipeline)); });
}

}  // namespace puna
