#include "text/grammar/expressions.h"

#include <map>

#include "text/grammar/code_ranges.h"
#include "text/grammar/expression_store.h"

namespace puna {
namespace {

// The remaining UTF-8 bytes of the characters of `ranges` that lie in `count` blocks from `base`. A
// character of block i has the byte `first_byte + i`, and then `trailing` continuation bytes.
Expr encode_blocks(ExpressionStore& store, const CodeRanges& ranges, int32_t base, int first_byte,
                   int count, int trailing) {
  store.budget.spend(size_t(count) / 4);
  const int32_t size = 1 << 6 * trailing;
  Expr whole_block = Expr::empty_text;
  const Expr any_trailing = store.byte_of({{0, 0, 0, 0, UINT32_MAX, UINT32_MAX, 0, 0}});
  for (int i = 0; i < trailing; ++i) whole_block = store.pair(any_trailing, whole_block);

  std::map<Expr, ByteSet> bytes_before;
  for (int i = 0; i < count; ++i) {
    const int32_t first = base + i * size;
    const CodeRange* range = range_from(ranges, first);
    if (range == nullptr) break;
    if (range->first >= first + size) continue;
    const bool is_whole = range->first <= first && range->last >= first + size - 1;
    bytes_before[is_whole ? whole_block
                          : encode_blocks(store, ranges, first, 0x80, 64, trailing - 1)]
        .add(first_byte + i);
  }
  std::vector<Expr> options;
  for (const auto& [rest, bytes] : bytes_before) {
    options.push_back(store.pair(store.byte_of(bytes), rest));
  }
  return store.either(options);
}

}  // namespace

Expressions::Expressions() : store_(std::make_unique<ExpressionStore>()) {}
Expressions::Expressions(const Expressions& other)
    : store_(std::make_unique<ExpressionStore>(*other.store_)) {}
Expressions::Expressions(Expressions&& other) noexcept = default;
Expressions::~Expressions() = default;

Expressions& Expressions::operator=(Expressions other) noexcept {
  store_ = std::move(other.store_);
  return *this;
}

Expr Expressions::bytes(std::string_view text) {
  Expr rest = Expr::empty_text;
  for (size_t i = text.size(); i-- > 0;) rest = store_->pair(store_->byte(uint8_t(text[i])), rest);
  return rest;
}

Expr Expressions::byte_of(const ByteSet& set) { return store_->byte_of(set); }

Expr Expressions::character_of(const CodeRanges& ranges) {
  if (ranges.size() == 1 && ranges[0].first == ranges[0].last && ranges[0].first < 0x80) {
    return store_->byte(uint8_t(ranges[0].first));
  }
  struct Form {
    CodeRanges codes;
    int first_byte;
    int count;
  };
  static const Form kForms[] = {{{{0, 0x7f}}, 0, 128},
                                {{{0x80, 0x7ff}}, 0xc0, 32},
                                {{{0x800, 0xd7ff}, {0xe000, 0xffff}}, 0xe0, 16},
                                {{{0x10000, kLastCode}}, 0xf0, 5}};
  store_->budget.spend(ranges.size());
  std::vector<Expr> options;
  for (int trailing = 0; trailing < 4; ++trailing) {
    const Form& form = kForms[trailing];
    const CodeRanges codes = intersection_of(ranges, form.codes);
    if (codes.empty()) continue;
    options.push_back(encode_blocks(*store_, codes, 0, form.first_byte, form.count, trailing));
  }
  return either(options);
}

Expr Expressions::sequence(const std::vector<Expr>& parts) {
  store_->budget.spend(parts.size());
  Expr rest = Expr::empty_text;
  for (size_t i = parts.size(); i-- > 0;) rest = store_->pair(parts[i], rest);
  return rest;
}

Expr Expressions::either(const std::vector<Expr>& options) { return store_->either(options); }

Expr Expressions::both(Expr a, Expr b) { return store_->both(a, b); }

Expr Expressions::without(Expr kept, Expr removed) { return store_->without(kept, removed); }

Expr Expressions::repeat(Expr part, int least, int most) {
  PUNA_ASSERT(least >= 0 && most >= kUnbounded);
  return store_->repeat(part, uint32_t(least), most == kUnbounded ? kEndless : uint32_t(most));
}

Expr Expressions::lacking(const std::vector<std::string>& texts) {
  const Expr any = store_->any_bytes();
  std::vector<Expr> options;
  for (const std::string& text : texts) options.push_back(bytes(text));
  return without(any, sequence({any, either(options), any}));
}

bool Expressions::is_empty(Expr set) { return store_->is_empty(set); }

bool Expressions::contains(Expr set, std::string_view text) {
  for (const char byte : text) set = store_->derive(set, uint8_t(byte));
  return store_->node(set).is_nullable;
}

}  // namespace puna
