#include <cctype>
#include <utility>

#include "pattern.h"
#include "sampler.h"
#include "vocabulary.h"

using namespace puna::llama;

namespace {

// The end of the GBNF name, string, class, token or comment that begins at `at`.
size_t end_of_word(std::string_view source, size_t at) {
  const auto is_in_name = [](uint8_t byte) {
    return std::isalnum(byte) != 0 || byte == '-' || byte == '_';
  };
  if (is_in_name(source[at]))
    return std::find_if_not(source.begin() + at, source.end(), is_in_name) - source.begin();
  if (source[at] == '#') return std::min(source.find_first_of("\r\n", at), source.size());
  const size_t kind = std::string_view("\"[<").find(source[at]);
  if (kind == source.npos) return at + 1;
  for (++at; at < source.size() && source[at] != "\"]>"[kind]; ++at) {
    if (source[at] == '\\' && kind != 2) ++at;
  }
  return std::min(at + 1, source.size());
}

// Puna starts at the rule "root", so the two rules trade names.
std::string starting_at(std::string_view source, std::string_view root) {
  std::string result;
  bool is_found = false;
  for (size_t at = 0; at < source.size();) {
    const std::string_view word = source.substr(at, end_of_word(source, at) - at);
    result += word == root ? "root" : word == "root" ? root : word;
    is_found = is_found || word == root;
    at += word.size();
  }
  if (!is_found) fail("the grammar has no rule named {}", root);
  return result;
}

struct Triggers {
  std::vector<Pattern> patterns;
  std::vector<llama_token> tokens;
};

class Grammar : public Copyable<Grammar> {
 public:
  // With a list of triggers, even an empty one, the grammar is lazy: it applies from a trigger on.
  Grammar(const llama_vocab& vocabulary, const std::string& source,
          std::optional<Triggers> triggers)
      : Copyable("grammar"),
        vocabulary_(vocabulary.shared_from_this()),
        triggers_(std::move(triggers)),
        start_(made(puna_grammar_free, puna_grammar_create, vocabulary.model->handle.get(),
                    PUNA_GBNF, source.c_str(), nullptr, size_t{0})) {}

  void apply(Candidates& candidates) override {
    if (has_strayed_) fail("the text has left its grammar; reset the sampler");
    if (is_waiting_) return;
    const uint32_t* words = nullptr;
    size_t count = 0;
    check(puna_grammar_mask(now_.get(), &words, &count));
    for (Candidate& one : all_of(candidates)) {
      const auto id = uint32_t(one.id);
      if (id / 32 >= count || (words[id / 32] >> id % 32 & 1) == 0) one.logit = -INFINITY;
    }
    candidates.sorted = false;
  }

  void accept(llama_token token) override {
    if (std::exchange(has_strayed_, true)) return;  // cleared below, unless this throws
    if (is_waiting_ && std::ranges::count(triggers_->tokens, token) == 0) {
      look_for_pattern(token);
    } else {
      is_waiting_ = false;
      take(token);
    }
    has_strayed_ = false;
  }

  void reset() override {
    now_ = start_;
    is_waiting_ = triggers_.has_value();
    has_strayed_ = false;
    free_text_.clear();
    free_tokens_.clear();
  }

 private:
  using Handle = Cloned<puna_grammar, puna_grammar_clone, puna_grammar_free>;

  void take_text(std::string_view text) {
    check(puna_grammar_accept_text(now_.get(), text.data(), text.size()));
  }

  // A grammar may give a control token by its spelling.
  void take(llama_token token) {
    const llama_vocab::Piece& piece = vocabulary_->piece(token);
    const puna_status status = puna_grammar_accept(now_.get(), token);
    status == PUNA_ERROR&& piece.is_special ? take_text(piece.bytes) : check(status);
  }

  void look_for_pattern(llama_token token) {
    free_text_ += vocabulary_->piece(token).bytes;
    free_tokens_.push_back(token);
    for (const Pattern& pattern : triggers_->patterns) {
      if (const std::optional<size_t> start = pattern.find(free_text_)) return take_from(*start);
    }
  }

  void take_from(size_t start) {
    is_waiting_ = false;
    size_t at = 0;
    for (const llama_token token : free_tokens_) {
      const std::string_view bytes = vocabulary_->piece(token).bytes;
      if (at >= start && !bytes.empty()) take(token);
      if (at < start && at + bytes.size() > start) take_text(bytes.substr(start - at));
      at += bytes.size();
    }
  }

  std::shared_ptr<const llama_vocab> vocabulary_;
  std::optional<Triggers> triggers_;
  Handle start_;
  Handle now_ = start_;
  bool is_waiting_ = triggers_.has_value();
  bool has_strayed_ = false;
  std::string free_text_;
  std::vector<llama_token> free_tokens_;
};

llama_sampler* grammar_sampler(const llama_vocab* vocabulary, const char* source, const char* root,
                               std::optional<Triggers> triggers) {
  if (source == nullptr || *source == '\0') return new_sampler<Filter>("?grammar");
  return new_sampler<Grammar>(required(vocabulary, "the vocabulary"),
                              starting_at(source, &required(root, "the root")),
                              std::move(triggers));
}

}  // namespace

llama_sampler* llama_sampler_init_grammar(const llama_vocab* vocabulary, const char* source,
                                          const char* root) {
  return guarded(nullptr, [&] { return grammar_sampler(vocabulary, source, root, std::nullopt); });
}

llama_sampler* llama_sampler_init_grammar_lazy_patterns(const llama_vocab* vocabulary,
                                                        const char* source, const char* root,
                                                        const char** patterns, size_t pattern_count,
                                                        const llama_token* tokens,
                                                        size_t token_count) {
  return guarded(nullptr, [&] {
    const auto ids = array(tokens, int64_t(token_count), "the list of tokens");
    Triggers triggers{{}, {ids.begin(), ids.end()}};
    for (const char* pattern : array(patterns, int64_t(pattern_count), "the list of patterns"))
      triggers.patterns.emplace_back(&required(pattern, "a pattern"));
    return grammar_sampler(vocabulary, source, root, std::move(triggers));
  });
}
