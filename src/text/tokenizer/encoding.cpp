#include "text/tokenizer/encoding.h"

#include <algorithm>
#include <array>
#include <atomic>

#include "text/tokenizer/models/word_cache.h"

namespace puna {
namespace {

// The splitter's steps that a word takes before the cache is asked for it, and after.
struct CachedSteps {
  explicit CachedSteps(const TokenizerPipeline& pipeline) : before(pipeline.splitter) {
    const auto knows_first_word = [](const SplitterStep& step) {
      const auto* marker = std::get_if<MarkSpacesStep>(&step);
      return marker != nullptr && marker->prefix == MarkSpacesStep::Prefix::first_word;
    };
    if (const auto* bpe = std::get_if<Bpe>(&pipeline.model)) {
      before = before.first(before.size() - bpe->options().takes_bytes);
    } else if (!before.empty() && std::holds_alternative<SpaceSplitStep>(before[0]) &&
               std::ranges::none_of(before, knows_first_word)) {
      after = before.subspan(1);
      before = before.first(1);
    }
  }

  std::span<const SplitterStep> before;
  std::span<const SplitterStep> after;
};

// What encoding learns from one text that makes the next faster. It never changes the ids.
struct Workspace {
  explicit Workspace(const CachedSteps& steps)
      : splitter(steps.before), late_splitter(steps.after) {}

  WordSplitter splitter;
  WordCache cache;
  WordSplitter late_splitter;
};

class Encoding {
 public:
  Encoding(const TokenizerPipeline& pipeline, TextKind kind, Workspace& workspace)
      : pipeline_(pipeline),
        kind_(kind),
        workspace_(workspace),
        bpe_(std::get_if<Bpe>(&pipeline.model)) {
    if (kind == TextKind::chat) forbidden_ = &pipeline.is_structural;
    if (bpe_ != nullptr) {
      merger_.emplace(*bpe_, forbidden_, ids_);
    } else if (kind == TextKind::plain) {
      forbidden_ = &pipeline.is_control;  // their tries hold control tokens too
    }
    cache_variant_ = forbidden_ == nullptr ? 0 : kind == TextKind::chat ? 1 : 2;
  }

  EncodedText run(std::string_view text, std::string_view from_request) && {
    workspace_.cache.expect(text.size());
    ids_.reserve(text.size() / 2 + 4);
    around_added_tokens(pipeline_.raw_finder, text, from_request, [&](size_t begin, size_t size) {
      add_passage(text.substr(begin, size),
                  from_request.empty() ? from_request : from_request.substr(begin, size),
                  begin == 0);
    });
    return {std::move(ids_), merger_ ? merger_->left_out() : std::string()};
  }

 private:
  // Adds the tokens that `finder` finds, and calls `add_between` for the text around them.
  template <class AddBetween>
  void around_added_tokens(const AddedTokenFinder& finder, std::string_view text,
                           std::string_view from_request, AddBetween add_between) {
    size_t at = 0;
    for (const auto& match : finder.find_all(text, from_request, kind_)) {
      if (at < match.begin) add_between(at, match.begin - at);
      ids_.push_back(match.id);
      at = match.end;
    }
    if (at < text.size()) add_between(at, text.size() - at);
  }

  void add_passage(std::string_view text, std::string_view from_request, bool starts_text) {
    if (pipeline_.normalizer.empty()) return add_normalized(text, from_request, starts_text);
    Passage passage{std::string(text), std::string(from_request), starts_text};
    normalize(pipeline_.normalizer, passage);
    add_normalized(passage.bytes, passage.from_request, passage.starts_text);
  }

  void add_normalized(std::string_view text, std::string_view from_request, bool starts_text) {
    const WordSplitter::Visit visit = [this](const Words& words) {
      if (bpe_ == nullptr || bpe_->options().takes_bytes || !bpe_->cuts_words()) {
        return workspace_.cache.append(words, cache_variant_, add_new_word_, ids_);
      }
      for (size_t i = 0; i < words.size(); ++i) add_parts(words[i]);
    };
    around_added_tokens(
        pipeline_.normalized_finder, text, from_request, [&](size_t begin, size_t size) {
          workspace_.splitter.split(text.substr(begin, size), starts_text && begin == 0, visit);
        });
  }

  void add_parts(std::string_view word) {
    std::array<size_t, kWordsPerBatch + 1> bounds;
    for (bounds[0] = 0; bounds[0] < word.size();) {
      const size_t count = bpe_->cut(word, bounds);
      workspace_.cache.append(Words::between(word, std::span(bounds).first(count + 1)),
                              cache_variant_ | kPartVariant, add_new_part_, ids_);
      bounds[0] = bounds[count];
    }
  }

  // Returns false if a character was lost. Such a word is not cached, so the loss is always seen.
  bool add_merged(std::string_view word) {
    const size_t lost = merger_->left_out().size();
    merger_->add_merged(word);
    return merger_->left_out().size() == lost;
  }

  bool add_new_word(std::string_view word) {
    if (bpe_ == nullptr) {
      workspace_.late_splitter.split(word, false, [this](const Words& words) {
        for (size_t i = 0; i < words.size(); ++i) add_by_prefixes(words[i]);
      });
    } else if (!merger_->add_whole(word)) {
      if (!has_parts(word)) return add_merged(word);
      add_parts(word);
    }
    return true;
  }

  // Whether a byte-level word can be cut. One of ASCII never can.
  bool has_parts(std::string_view word) const {
    if (!bpe_->options().takes_bytes || skip_ascii(word, 0) + 4 >= word.size()) return false;
    std::array<size_t, 2> first_part{};
    bpe_->cut(word, first_part);
    return first_part[1] < word.size() && merger_->keeps_all(word);
  }

  void add_by_prefixes(std::string_view word) {
    const auto* unigram = std::get_if<Unigram>(&pipeline_.model);
    if (unigram != nullptr) return unigram->encode(word, forbidden_, ids_);
    std::get<LongestMatch>(pipeline_.model).encode(word, forbidden_, ids_);
  }

  // A part is merged even where a word of the same bytes would be taken whole.
  static constexpr unsigned kPartVariant = 4;

  const TokenizerPipeline& pipeline_;
  TextKind kind_;
  Workspace& workspace_;
  const Bpe* bpe_;  // null for other models
  std::vector<Token> ids_;
  const std::vector<bool>* forbidden_ = nullptr;
  unsigned cache_variant_;  // a word's ids depend on what is forbidden
  std::optional<Bpe::Encoder> merger_;
  const WordCache::Encode add_new_part_ = [this](auto part) { return add_merged(part); };
  const WordCache::Encode add_new_word_ = [this](auto word) { return add_new_word(word); };
};

}  // namespace

// The workspaces that no thread is using. It has no lock, so that a process may fork at any time.
class Workspaces {
 public:
  ~Workspaces() {
    while (take()) {
    }
  }

  // Null if there is none.
  std::unique_ptr<Workspace> take() {
    for (auto& place : idle_) {
      if (Workspace* idle = place.exchange(nullptr)) return std::unique_ptr<Workspace>(idle);
    }
    return nullptr;
  }

  // Each workspace moves one place down, and the one that falls off the end is freed.
  void give_back(std::unique_ptr<Workspace> workspace) {
    for (size_t i = 0; i < idle_.size() && workspace; ++i) {
      workspace.reset(idle_[i].exchange(workspace.release()));
    }
  }

 private:
  std::array<std::atomic<Workspace*>, 8> idle_{};
};

std::shared_ptr<Workspaces> make_workspaces() { return std::make_shared<Workspaces>(); }

EncodedText encode_text(const TokenizerPipeline& pipeline, TextKind kind, std::string_view text,
                        std::string_view from_request) {
  std::unique_ptr<Workspace> workspace = pipeline.workspaces->take();
  if (!workspace) workspace = std::make_unique<Workspace>(CachedSteps(pipeline));
  EncodedText encoded = Encoding(pipeline, kind, *workspace).run(text, from_request);
  pipeline.workspaces->give_back(std::move(workspace));
  return encoded;
}

}  // namespace puna
