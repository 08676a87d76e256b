#include "vocabulary.h"

using namespace puna::llama;

namespace {

constexpr std::pair<std::string_view, enum llama_vocab_type> kTypes[] = {
    {"llama", kSentencePiece}, {"gpt2", kBpe},   {"gemma4", kBpe}, {"whitespace", kBpe},
    {"bert", kWordPiece},      {"t5", kUnigram}, {"rwkv", kRwkv}};

// The llama_token_attr for each of GGUF's token types.
constexpr int kAttributes[] = {0,          kNormalToken, kUnknownToken, kControlToken,
                               kUserToken, kUnusedToken, kByteToken};

}  // namespace

llama_vocab::llama_vocab(std::shared_ptr<const LoadedModel> loaded) : model(std::move(loaded)) {
  read_pieces();
  read_roles();
  for (const llama_token token : {infill_pad, infill_repo, infill_separator}) {
    if (token != kNoToken) pieces_.at(token).ends_reply = true;
  }
  for (const double id : model->metadata.numbers("tokenizer.ggml.suppress_tokens")) {
    if (id >= 0 && id < double(pieces_.size())) suppressed.push_back(llama_token(id));
  }
}

// A model with no vocabulary that Puna can use still takes ids.
void llama_vocab::read_pieces() {
  const puna_model* handle = model->handle.get();
  const char* family = model->metadata.text("tokenizer.ggml.model");
  pieces_.resize(model->info.vocabulary);
  Buffer ends;
  const puna_status status = puna_tokenize(handle, "", 0, 0, &ends);
  if (status == PUNA_ERROR) return log(kLogWarning, "llama_model_load", puna_last_error());
  check(status);
  ends_.assign(ends.as<llama_token>().begin(), ends.as<llama_token>().end());
  for (const auto& [name, known] : kTypes) {
    if (family != nullptr && name == family) type = known;
  }
  for (llama_token token = 0; token < std::ssize(pieces_); ++token) {
    puna_token_info info{sizeof info};
    check(puna_token_get_info(handle, token, &info));
    const std::string_view bytes(info.piece, info.piece_size);
    pieces_[token] = {bytes, info.is_control != 0, info.ends_reply != 0};
    if (bytes.starts_with('<') || bytes.starts_with('[')) tags_[bytes] = token;
  }
}

// The spellings are those by which llama.cpp finds the tokens that a file does not name.
void llama_vocab::read_roles() {
  const puna_model_info& info = model->info;
  const bool is_bert = type == kWordPiece;
  adds_bos = model->has(PUNA_MODEL_ADDS_BOS) && !ends_.empty();
  adds_eos = model->has(PUNA_MODEL_ADDS_END) &&
             (!is_bert || model->metadata.number("tokenizer.ggml.add_eos_token") == 1);
  adds_separator = model->metadata.number("tokenizer.ggml.add_sep_token").value_or(is_bert) != 0;
  bos = adds_bos ? ends_.front() : info.bos;
  eos = info.eos;
  separator = is_bert && !ends_.empty() ? ends_.back() : named("seperator");
  padding = named("padding");
  mask = named("mask");
  if (is_bert) {
    padding = spelled(padding, {"[PAD]"});
    mask = spelled(mask, {"[MASK]"});
  }
  end_of_turn = spelled(named("eot"), {"<|eot_id|>", "<|im_end|>", "<|end|>", "<end_of_turn>",
                                       "<end_of_utterance>", "<EOT>", "[EOT]", "<|endoftext|>",
                                       "<|end_of_text|>", "<｜end▁of▁sentence｜>"});
  infill_prefix =
      spelled(info.infill_prefix, {"<|fim_prefix|>", "<fim-prefix>", "<fim_prefix>",
                                   "<｜fim▁begin｜>", "<PRE>", "<|code_prefix|>", "<|prefix|>"});
  infill_suffix =
      spelled(info.infill_suffix, {"<|fim_suffix|>", "<fim-suffix>", "<fim_suffix>",
                                   "<｜fim▁hole｜>", "<SUF>", "<|code_suffix|>", "<|suffix|>"});
  infill_middle =
      spelled(info.infill_middle, {"<|fim_middle|>", "<fim-middle>", "<fim_middle>",
                                   "<｜fim▁end｜>", "<MID>", "<|code_middle|>", "<|middle|>"});
  infill_pad =
      spelled(info.infill_pad, {"<|fim_pad|>", "<fim-pad>", "<fim_pad>", "<PAD>", "[PAD]"});
  infill_repo = spelled(info.infill_repo,
                        {"<|fim_repo|>", "<|repo_name|>", "<fim-repo>", "<REPO>", "<reponame>"});
  infill_separator = spelled(info.infill_separator, {"<|file_sep|>"});
}

llama_token llama_vocab::named(const char* key) const {
  const double id =
      model->metadata.number(fmt::format("tokenizer.ggml.{}_token_id", key)).value_or(-1);
  return id >= 0 && id < double(pieces_.size()) ? llama_token(id) : kNoToken;
}

llama_token llama_vocab::spelled(llama_token known,
                                 std::initializer_list<std::string_view> spellings) const {
  for (const std::string_view spelling : spellings) {
    if (known == kNoToken && tags_.contains(spelling)) known = tags_.at(spelling);
  }
  return known;
}

const llama_vocab::Piece& llama_vocab::piece(llama_token token) const {
  if (token < 0 || token >= std::ssize(pieces_))
    fail("there is no token {} in a vocabulary of {}", token, pieces_.size());
  return pieces_[token];
}

const llama_vocab::Entry& llama_vocab::entry(llama_token token) const {
  piece(token);
  const std::lock_guard lock(entries_mutex_);
  if (entries_.empty()) {
    std::vector<std::string> texts = model->metadata.texts("tokenizer.ggml.tokens");
    std::vector<double> scores = model->metadata.numbers("tokenizer.ggml.scores");
    std::vector<double> types = model->metadata.numbers("tokenizer.ggml.token_type");
    texts.resize(pieces_.size());
    scores.resize(pieces_.size());
    types.resize(pieces_.size(), 1);
    entries_.reserve(pieces_.size());
    for (size_t i = 0; i < pieces_.size(); ++i) {
      int attributes =
          types[i] >= 0 && types[i] < std::size(kAttributes) ? kAttributes[int(types[i])] : 0;
      if (pieces_[i].is_special && attributes != kUnknownToken) attributes |= kControlToken;
      entries_.push_back({std::move(texts[i]), float(scores[i]), attributes});
    }
  }
  return entries_[token];
}

// BOS and EOS are added here, since Puna would add no BOS before one that the text spells.
std::vector<llama_token> llama_vocab::tokenize(std::string_view text, bool adds_ends,
                                               bool special) const {
  Buffer middle;
  check(puna_tokenize(model->handle.get(), text.data(), text.size(),
                      PUNA_NO_ENDS | (special ? PUNA_SPECIAL : 0), &middle));
  std::vector<llama_token> tokens = adds_ends ? ends_ : std::vector<llama_token>();
  tokens.insert(tokens.begin() + (adds_ends && adds_bos ? 1 : 0), middle.as<llama_token>().begin(),
                middle.as<llama_token>().end());
  return tokens;
}

// If two tokens spell a newline, SentencePiece uses the byte token, and BPE the ordinary one.
llama_token llama_vocab::newline() const {
  std::vector<llama_token> found;
  for (llama_token token = 0; token < std::ssize(pieces_); ++token) {
    if (pieces_[token].bytes == "\n") found.push_back(token);
  }
  if (found.size() <= 1) return found.empty() ? padding : found[0];
  const bool is_byte = entry(found[0]).attributes == kByteToken;
  return found[is_byte == (type == kSentencePiece) ? 0 : 1];
}
