#include "text/tokenizer/patterns/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <new>
#include <utility>

#include "base/error.h"
#include "text/tokenizer/patterns/oniguruma.h"
#include "text/tokenizer/unicode_versions.h"

namespace puna {
namespace {

constexpr size_t kMaxPatternBytes = 16384;
// Address space only. A repeated group takes some tens of bytes for each repetition.
constexpr size_t kMaxJitStackBytes = size_t{1} << 30;

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

template <class T>
Owned<T> own(T* object, void (*release)(T*)) {
  if (object == nullptr) throw std::bad_alloc();
  return {object, release};
}

std::string reason(int error) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(error, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

// Valid UTF-8 with the same offsets as `text`. It is `text` itself, or lies in `copy`.
std::string_view subject_of(std::string_view text, std::string& copy) {
  for (size_t i = 0; (i = skip_ascii(text, i)) < text.size();) {
    const auto [code, size] = character_at(text, i);
    const int32_t seen = code < 0 ? Pattern::kInvalidByteStandIn : pattern_stand_in(code);
    if (seen != code) {
      if (copy.empty()) copy = text;
      std::string bytes;
      append_character(bytes, seen);
      bytes.copy(&copy[i], size);
    }
    i += size;
  }
  return copy.empty() ? text : copy;
}

// PCRE2's default limits suit short matches. These let one match be as long as the text.
struct RaisedLimits {
  explicit RaisedLimits(size_t text_size) {
    pcre2_jit_stack_assign(context.get(), nullptr, stack.get());
    const size_t steps = std::min<size_t>(10'000'000 + 64 * text_size, UINT32_MAX);
    pcre2_set_match_limit(context.get(), uint32_t(steps));
  }

  Owned<pcre2_match_context> context =
      own(pcre2_match_context_create(nullptr), pcre2_match_context_free);
  // Null where PCRE2 has no JIT.
  Owned<pcre2_jit_stack> stack{pcre2_jit_stack_create(1 << 16, kMaxJitStackBytes, nullptr),
                               pcre2_jit_stack_free};
};

}  // namespace

class Pattern::Regex {
 public:
  explicit Regex(const std::string& source) {
    const auto context = own(pcre2_compile_context_create(nullptr), pcre2_compile_context_free);
    pcre2_set_newline(context.get(), PCRE2_NEWLINE_LF);
    int error = 0;
    size_t offset = 0;
    code_.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(source.data()), source.size(),
                              PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE, &error, &offset,
                              context.get()));
    if (!code_) fail("{}", reason(error));
    if (pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE) == 0) match_ = pcre2_jit_match;
  }

  void for_each_match(std::string_view text, const std::function<void(ByteRange)>& visit) const {
    thread_local const auto data = own(pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
    const size_t* found = pcre2_get_ovector_pointer(data.get());
    std::string copy;
    const std::string_view subject = subject_of(text, copy);
    std::unique_ptr<RaisedLimits> limits;

    for (size_t from = 0, last_end = SIZE_MAX;;) {
      const int result =
          match_(code_.get(), reinterpret_cast<PCRE2_SPTR>(subject.data()), subject.size(), from,
                 PCRE2_NO_UTF_CHECK, data.get(), limits ? limits->context.get() : nullptr);
      if (result == PCRE2_ERROR_NOMATCH) return;
      if (result < 0) {
        if (limits) fail("the tokenizer's pattern is too costly on this text: {}", reason(result));
        limits = std::make_unique<RaisedLimits>(text.size());
        continue;
      }
      // An empty match right after another match does not count.
      const bool repeats = std::exchange(last_end, found[1]) == found[1];
      if (!repeats) visit({found[0], found[1]});  // which may overwrite `found`
      if (last_end == subject.size()) return;
      from = last_end + (repeats ? first_character(subject.substr(last_end)).size : 0);
    }
  }

  // Matches at the start of `text`, and returns a bit for each group that took part.
  uint64_t groups_that_match(std::string_view text) const {
    thread_local const auto data =
        own(pcre2_match_data_create(Nfa::kMaxAtoms + 1, nullptr), pcre2_match_data_free);
    const int count = match_(code_.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), 0,
                             PCRE2_NO_UTF_CHECK, data.get(), nullptr);
    if (count < 0) fail("the tokenizer's pattern failed: {}", reason(count));
    const size_t* found = pcre2_get_ovector_pointer(data.get());
    uint64_t groups = 0;
    for (size_t i = 1; i < size_t(count); ++i) groups |= uint64_t(found[2 * i] == 0) << (i - 1);
    return groups;
  }

 private:
  Owned<pcre2_code> code_{nullptr, pcre2_code_free};
  decltype(&pcre2_match) match_ = pcre2_match;
};

// PCRE2 decides which characters an atom takes, so that the DFA cannot differ from it.
struct Pattern::Atoms {
  Nfa nfa;
  Regex probe;  // tries each atom on one character, as a group of its own
};

Pattern Pattern::literal(std::string_view text) {
  if (text.empty() || text.size() > kMaxPatternBytes) return regex(text);
  Pattern pattern;
  pattern.literal_ = text;
  return pattern;
}

Pattern Pattern::regex(std::string_view oniguruma_syntax) {
  return with_context("pattern " + quote(oniguruma_syntax), [&] {
    if (oniguruma_syntax.size() > kMaxPatternBytes) {
      fail("it is over the limit of {} bytes", kMaxPatternBytes);
    }
    Pattern pattern;
    const std::string source = oniguruma_to_pcre2(oniguruma_syntax);
    pattern.regex_ = std::make_shared<Regex>(source);
    if (std::optional<Nfa> nfa = Nfa::from_pcre2(source)) {
      std::string probe;
      for (const std::string& atom : nfa->atoms) probe += fmt::format("(?=({})|)", atom);
      pattern.atoms_ = std::make_shared<Atoms>(Atoms{std::move(*nfa), Regex(probe)});
    }
    return pattern;
  });
}

Pattern Pattern::character(Trait trait) {
  Pattern pattern;
  pattern.trait_ = trait;
  return pattern;
}

void Pattern::find_all(std::string_view text, std::vector<ByteRange>& matches) const {
  matches.clear();
  for_each_match(text, [&](ByteRange match) { matches.push_back(match); });
}

void Pattern::for_each_regex_match(std::string_view text,
                                   const std::function<void(ByteRange)>& visit) const {
  regex_->for_each_match(text, visit);
}

const Nfa* Pattern::nfa() const { return atoms_ ? &atoms_->nfa : nullptr; }

uint64_t Pattern::atoms_that_take(int32_t code) const {
  std::string character;
  append_character(character, pattern_stand_in(code));
  return atoms_->probe.groups_that_match(character);
}

}  // namespace puna
