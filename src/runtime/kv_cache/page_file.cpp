#include "runtime/kv_cache/page_file.h"

#include "base/error.h"
#include "base/page.h"

namespace puna::page_file {
namespace {

using Magic = std::array<char, 8>;
constexpr Magic kMagic = {'P', 'U', 'N', 'A', 'P', 'A', 'G', 'E'};

struct Header {
  Magic magic = kMagic;
  uint32_t version = kVersion;
  uint32_t stream = 0;
  uint32_t is_state = 0;
  uint32_t cells = 0;
  uint64_t page_bytes = 0;
  Digest before = {};
  Digest checksum = {};
  std::array<Token, kPageCells> tokens = {};

  bool operator==(const Header&) const = default;
};
static_assert(sizeof(Header) == 320);

Header header_of(const PageKey& key, Bytes page) {
  Header header{.stream = uint32_t(key.stream),
                .is_state = key.is_state,
                .cells = uint32_t(key.tokens.size()),
                .page_bytes = page.size(),
                .before = key.before,
                .checksum = digest_of(page)};
  std::ranges::copy(key.tokens, header.tokens.begin());
  return header;
}

}  // namespace

std::string name_of(const PageKey& key) {
  const std::array<int, 2> kind = {key.stream, key.is_state};
  return to_hex(digest_of<Token>(key.tokens, digest_of<int>(kind, key.before))) + ".page";
}

uint64_t size_with(size_t page_bytes) { return sizeof(Header) + page_bytes; }

// It needs no fsync, since the checksum exposes a write that did not end. The temporary name is no
// page's own, so `summarise` rejects a file that is left under it.
void write(const Path& path, const PageKey& key, Bytes page) {
  const Header header = header_of(key, page);
  const Path temporary = path.parent_path() / "unfinished.page";
  OpenFile file = open_file(temporary, OpenMode::overwrite_private);
  if (file && std::fwrite(&header, sizeof header, 1, file.get()) == 1 &&
      std::fwrite(page.data(), 1, page.size(), file.get()) == page.size() &&
      std::fclose(file.release()) == 0 && std::rename(temporary.c_str(), path.c_str()) == 0) {
    return;
  }
  const std::string reason = system_reason();
  discard_file(temporary);
  fail("cannot write to {}: {}", path.parent_path().string(), reason);
}

std::optional<Summary> summarise(const Path& path) {
  const OpenFile file = open_file(path, OpenMode::read_private);
  Header header;
  std::error_code ignored;
  if (!file || std::fread(&header, sizeof header, 1, file.get()) != 1 || header.magic != kMagic ||
      header.version != kVersion || header.cells > kPageCells ||
      file_size(path, ignored) != size_with(header.page_bytes)) {
    return std::nullopt;
  }
  PageKey key{header.before, int(header.stream), header.is_state != 0,
              std::vector<Token>(header.tokens.begin(), header.tokens.begin() + header.cells)};
  if (name_of(key) != path.filename()) return std::nullopt;
  return Summary{std::move(key), size_with(header.page_bytes), uint64_t(modified_time(path))};
}

bool read(const Path& path, const PageKey& key, std::span<uint8_t> out) {
  const OpenFile file = open_file(path, OpenMode::read_private);
  Header header;
  return file && std::fread(&header, sizeof header, 1, file.get()) == 1 &&
         std::fread(out.data(), 1, out.size(), file.get()) == out.size() &&
         header == header_of(key, out);
}

}  // namespace puna::page_file
