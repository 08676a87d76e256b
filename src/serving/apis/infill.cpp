#include "serving/apis/infill.h"

namespace puna::serving::llama {
namespace {

using Tokens = std::vector<Token>;

// `input_extra`, laid out as in Qwen2.5-Coder's report, with llama-server's placeholder names.
class OtherFiles {
 public:
  OtherFiles(Fields& fields, const Tokenizer& tokenizer) : tokenizer_(tokenizer) {
    const InfillTokens& marks = tokenizer.infill_tokens();
    for (Fields& file : fields.objects("input_extra")) {
      files_.push_back({heading(marks.separator, file.text("filename").value_or("tmp")),
                        encode(file.required_text("text") + (marks.separator ? "" : "\n\n"))});
    }
    opening_ = heading(marks.repo, "myproject");
    closing_ = heading(marks.separator, "filename");
  }

  // Keeps the last files that fit in `room` tokens. Whole files go, so that the start of the prompt
  // stays the same, and cached, while the user types. Returns a warning if anything went.
  std::optional<std::string> fit(ptrdiff_t room) {
    const size_t before = tokens().size();
    room -= std::ssize(opening_) + std::ssize(closing_);
    auto first = files_.end();
    for (; first != files_.begin() && first[-1].size() <= room; --first) room -= first[-1].size();
    if (first == files_.begin()) return std::nullopt;
    if (first == files_.end() && room > std::ssize(files_.back().heading)) {
      --first;  // even the last file is too long, so its end is kept
      first->text.erase(first->text.begin(), first->text.begin() + (first->size() - room));
    }
    files_.erase(files_.begin(), first);
    return fmt::format("input_extra lost its first {} of {} tokens, to fit the context",
                       before - tokens().size(), before);
  }

  Tokens tokens() const {
    if (files_.empty()) return {};
    Tokens all = opening_;
    const auto add = [&](const Tokens& part) { all.insert(all.end(), part.begin(), part.end()); };
    for (const File& file : files_) {
      add(file.heading);
      add(file.text);
    }
    add(closing_);
    return all;
  }

 private:
  struct File {
    Tokens heading;
    Tokens text;

    ptrdiff_t size() const { return std::ssize(heading) + std::ssize(text); }
  };

  Tokens encode(const std::string& text) const {
    return tokenizer_.encode_chat({text, {{0, text.size()}}});
  }

  Tokens heading(std::optional<Token> mark, const std::string& name) const {
    if (!mark) return {};
    Tokens all = encode(name + "\n");
    all.insert(all.begin(), *mark);
    return all;
  }

  const Tokenizer& tokenizer_;
  Tokens opening_;
  std::vector<File> files_;
  Tokens closing_;
};

// Cuts the text that is furthest from the cursor, until `tokens` fit in `room`. If both sides are
// long, the prefix gets three quarters, as in llama-server.
void fit_around_cursor(Tokens& tokens, const InfillTokens& marks, ptrdiff_t room,
                       std::vector<std::string>& cuts) {
  const ptrdiff_t prefix_at = std::ranges::find(tokens, marks.prefix) - tokens.begin() + 1;
  const ptrdiff_t prefix = std::ranges::find(tokens, marks.suffix) - tokens.begin() - prefix_at;
  const ptrdiff_t suffix = std::ssize(tokens) - prefix_at - prefix - 2;
  room = std::max<ptrdiff_t>(0, room - prefix_at - 2);
  const ptrdiff_t kept_suffix = std::min(suffix, std::max(room / 4, room - prefix));
  const ptrdiff_t kept_prefix = std::min(prefix, room - kept_suffix);
  tokens.erase(tokens.end() - 1 - (suffix - kept_suffix), tokens.end() - 1);
  tokens.erase(tokens.begin() + prefix_at, tokens.begin() + prefix_at + (prefix - kept_prefix));
  if (kept_prefix < prefix) {
    cuts.push_back(fmt::format("input_prefix lost its first {} of {} tokens, to fit the context",
                               prefix - kept_prefix, prefix));
  }
  if (kept_suffix < suffix) {
    cuts.push_back(fmt::format("input_suffix lost its last {} of {} tokens, to fit the context",
                               suffix - kept_suffix, suffix));
  }
}

}  // namespace

bool read_infill_prompt(ApiRequest& api, CompletionRequest& request) {
  Fields& fields = api.fields();
  const Tokenizer& tokenizer = request.model.tokenizer;
  Tokens tokens = tokenizer.encode_infill(
      fields.required_text("input_prefix") + fields.text("prompt").value_or(""),
      fields.required_text("input_suffix"));
  OtherFiles others(fields, tokenizer);
  std::vector<std::string> cuts;
  if (!api.is_strict) {
    const int context = request.model.context_size;
    const int for_reply =
        std::max(1, std::min(request.options.max_tokens.value_or(context / 8), context / 2));
    fit_around_cursor(tokens, tokenizer.infill_tokens(), context - for_reply, cuts);
    if (auto cut = others.fit(context - for_reply - std::ssize(tokens)))
      cuts.push_back(std::move(*cut));
  }
  const Tokens extra = others.tokens();
  tokens.insert(std::ranges::find(tokens, tokenizer.infill_tokens().prefix), extra.begin(),
                extra.end());
  request.add_raw_prompt(std::move(tokens));
  for (const std::string& cut : cuts) api.warnings.add(cut);
  return !cuts.empty();
}

}  // namespace puna::serving::llama
