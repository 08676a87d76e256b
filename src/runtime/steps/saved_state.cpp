#include "runtime/steps/saved_state.h"

#include <cstring>

#include "runtime/steps/portable_page.h"

namespace puna::steps {
namespace {

constexpr std::array<char, 8> kMagic = {'P', 'U', 'N', 'A', 'S', 'T', 'A', 'T'};

struct Header {
  std::array<char, 8> magic = kMagic;
  uint32_t version = kStateVersion;
  uint32_t is_one_sequence = 0;
  uint64_t size = 0;
  uint64_t head_size = 0;  // up to the first page
  Digest fingerprint = {};
  uint64_t note_size = 0;
  uint32_t pages = 0;
  uint32_t sequences = 0;
};
static_assert(sizeof(Header) == 64);

struct SequenceHeader {
  int32_t id;
  int32_t cells;
  int32_t prefix_cells;
  int32_t is_long;
};

template <class T>
Bytes bytes_of(std::span<const T> values) {
  return {reinterpret_cast<const uint8_t*>(values.data()), values.size_bytes()};
}

template <class T>
void append(std::vector<uint8_t>& out, std::span<const T> values) {
  const Bytes bytes = bytes_of(values);
  out.insert(out.end(), bytes.begin(), bytes.end());
}

void require(bool is_sound) {
  if (!is_sound) fail("the state is damaged");
}

class Reader {
 public:
  explicit Reader(Bytes bytes) : rest_(bytes) {}

  bool is_done() const { return rest_.empty(); }
  Bytes take(size_t size) {
    require(size <= rest_.size());
    return std::exchange(rest_, rest_.subspan(size)).first(size);
  }
  template <class T>
  std::vector<T> many(size_t count) {
    const Bytes bytes = take(count * sizeof(T));
    std::vector<T> values(count);
    std::ranges::copy(bytes, reinterpret_cast<uint8_t*>(values.data()));
    return values;
  }
  template <class T>
  T one() {
    return many<T>(1)[0];
  }

 private:
  Bytes rest_;
};

Header read_header(Bytes bytes, const StateLabel& label, bool may_go_on) {
  if (bytes.size() < sizeof(Header) || std::memcmp(bytes.data(), kMagic.data(), kMagic.size()) != 0)
    fail("this is not a state that Puna saved");
  const auto header = Reader(bytes).one<Header>();
  if (header.version != kStateVersion)
    fail("the state has version {}, but this release reads only {}", header.version, kStateVersion);
  if (header.size > bytes.size() || (header.size < bytes.size() && !may_go_on)) {
    fail("the state should have {} bytes, but has {}", header.size, bytes.size());
  }
  if (header.fingerprint != label.fingerprint)
    fail("the state was saved with other weights, overrides, cache types or adapters");
  if ((header.is_one_sequence != 0) != label.is_one_sequence) {
    fail("the state is that of {}", label.is_one_sequence ? "a whole context, not of one sequence"
                                                          : "one sequence, not of a whole context");
  }
  require(header.head_size <= header.size &&
          header.sequences <= (label.is_one_sequence ? 1 : UINT32_MAX));
  return header;
}

struct StoredPage {
  int stream;
  PageId id;
};

std::vector<PageId> read_table(Reader& head, const StreamShape& shape, int stream, int cells,
                               std::span<const StoredPage> pages) {
  std::vector<PageId> table = head.many<int32_t>(pages_for(shape, cells));
  for (size_t i = 0; i < table.size(); ++i) {
    if (table[i] == kNoPage) {
      require(i < first_visible_page(shape, cells) && (i == 0 || table[i - 1] == kNoPage));
    } else {
      require(size_t(table[i]) < pages.size() && pages[table[i]].stream == stream);
      table[i] = pages[table[i]].id;
    }
  }
  return table;
}

std::pair<int, PositionedSequence> read_track(Reader& head, Context& context,
                                              std::span<const StoredPage> pages) {
  const auto [id, cells, prefix_cells, is_long] = head.one<SequenceHeader>();
  require(id >= 0 && cells > 0 && prefix_cells >= 0 && prefix_cells <= cells &&
          (prefix_cells > 0) == context.model().has_encoder());
  if (cells - prefix_cells > context.context_size()) {
    fail<NoRoom>("the state has a sequence of {} tokens, but the context size is {}",
                 cells - prefix_cells, context.context_size());
  }
  const auto tokens = head.many<Token>(cells);
  const int vocabulary = context.plan().entries.at(Role::main).vocabulary;
  for (const Token token : tokens) require(token >= kEmbedded && token < vocabulary);
  auto positions = head.many<int32_t>(cells - prefix_cells);
  int last = -1;
  for (const int position : positions)
    require(position > std::exchange(last, position) && position < INT32_MAX);
  std::vector<std::vector<PageId>> tables;
  for (const StreamShape& shape : context.plan().streams)
    tables.push_back(read_table(head, shape, int(tables.size()), cells, pages));
  PositionedSequence held{Sequence(tokens, PageTables(context.pages(), cells, std::move(tables))),
                          std::move(positions)};
  held.sequence.prefix_size = prefix_cells;
  held.sequence.is_long = is_long != 0;
  return {id, std::move(held)};
}

}  // namespace

Digest state_fingerprint(const Digest& model, const Plan& plan,
                         std::span<const float> adapter_scales) {
  std::string text;
  for (const StreamShape& stream : plan.streams)
    text += fmt::format("{} {},", stream.page_bytes, stream.window);
  for (const CacheShape& shape : plan.caches)
    text += fmt::format("{} {},", shape.formats.keys->name, shape.formats.values->name);
  for (size_t i = 0; i < adapter_scales.size(); ++i) {
    if (adapter_scales[i] != 0)
      text += fmt::format("{} {:a},", to_hex(plan.adapters[i].digest), adapter_scales[i]);
  }
  return digest_of(text, model);
}

StateWriter::StateWriter(Context& context, const SequenceMap& sequences, const StateLabel& label,
                         Bytes note)
    : context_(context), head_(sizeof(Header)) {
  const std::vector<StreamShape>& streams = context.plan().streams;
  std::map<Page, int32_t> numbers;
  std::vector<uint8_t> records;
  for (const auto& [id, held] : sequences) {
    const Sequence& sequence = held.sequence;
    const SequenceHeader own{id, sequence.size(), sequence.prefix_size, sequence.is_long ? 1 : 0};
    append<SequenceHeader>(records, {&own, 1});
    append(records, sequence.tokens());
    append<int>(records, held.positions);
    for (int stream = 0; stream < std::ssize(streams); ++stream) {
      std::vector<PageId> table = sequence.pages().tables()[stream];
      for (int i = 0; i < std::ssize(table); ++i) {
        if (table[i] == kNoPage) continue;
        const Page page{stream, i, table[i], std::min(sequence.size(), (i + 1) * kPageCells)};
        table[i] = numbers.try_emplace(page, int32_t(pages_.size())).first->second;
        if (table[i] == std::ssize(pages_)) pages_.push_back(page);
      }
      append<PageId>(records, table);
    }
  }
  append(head_, note);
  for (const Page& page : pages_) {
    append<int>(head_, {&page.stream, 1});
    size_ += streams[page.stream].page_bytes;
  }
  append<uint8_t>(head_, records);
  size_ += head_.size() + sizeof(Digest);
  const Header header{.is_one_sequence = label.is_one_sequence ? 1U : 0U,
                      .size = size_,
                      .head_size = head_.size(),
                      .fingerprint = label.fingerprint,
                      .note_size = note.size(),
                      .pages = uint32_t(pages_.size()),
                      .sequences = uint32_t(sequences.size())};
  std::memcpy(head_.data(), &header, sizeof header);
}

void StateWriter::write(const std::function<void(Bytes)>& sink) const {
  sink(head_);
  Digest checksum = digest_of(Bytes(head_));
  for (const Page& page : pages_) {
    PortablePage copy(context_, page.stream);
    copy.read(page.id);
    copy.clear_past(page.cells, page.index);
    sink(copy.bytes());
    checksum = digest_of(Bytes(copy.bytes()), checksum);
  }
  sink(bytes_of<uint64_t>(checksum));
}

RestoredState read_state(Context& context, Bytes bytes, const StateLabel& label, bool may_go_on) {
  const Header header = read_header(bytes, label, may_go_on);
  Reader body(bytes.first(header.size));
  const Bytes head_bytes = body.take(header.head_size);
  Digest checksum = digest_of(head_bytes);
  Reader head(head_bytes);
  head.take(sizeof header);
  RestoredState state{{}, head.take(header.note_size), header.size};

  NewPages new_pages(context);
  std::vector<StoredPage> pages;
  for (const int stream : head.many<int32_t>(header.pages)) {
    require(size_t(stream) < context.plan().streams.size());
    PortablePage copy(context, stream);
    const Bytes stored = body.take(copy.bytes().size());
    checksum = digest_of(stored, checksum);
    std::ranges::copy(stored, copy.bytes().begin());
    pages.push_back({stream, new_pages.take(stream)});
    copy.move_to(pages.back().id);
  }
  require(body.one<Digest>() == checksum && body.is_done());
  for (uint32_t i = 0; i < header.sequences; ++i)
    require(state.sequences.insert(read_track(head, context, pages)).second);
  require(head.is_done());
  return state;
}

}  // namespace puna::steps
