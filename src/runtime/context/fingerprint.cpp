#include "runtime/context/fingerprint.h"

namespace puna {

Digest digest_of_files(const Checkpoint& checkpoint, ThreadPool& threads) {
  constexpr size_t kPieceBytes = size_t{8} << 20;
  std::map<Path, Bytes> by_name;  // whichever shard was opened first
  for (size_t i = 0; i < checkpoint.files.size(); ++i) {
    by_name[checkpoint.weight_paths[i].filename()] = checkpoint.files[i].bytes();
  }
  std::vector<Bytes> pieces;
  for (const auto& [name, file] : by_name) {
    for (size_t at = 0; at < file.size(); at += kPieceBytes) {
      pieces.push_back(file.subspan(at, std::min(kPieceBytes, file.size() - at)));
    }
  }
  std::vector<Digest> digests(pieces.size());
  threads.run(int(pieces.size()), [&](int i, int /*thread*/) {
    fetch_file_pages(pieces[i]);
    digests[i] = digest_of(pieces[i]);
    release_file_pages(pieces[i]);
  });
  checkpoint.watched.check();
  const Digest weights = digest_of<Digest>(digests);
  return checkpoint.is_folder ? digest_of(checkpoint.config_text, weights) : weights;
}

// The pages of a few tokens show the cache's types, its layout on this hardware and the arithmetic
// of this release, so no list of those can fall out of date. The pool must be unused, for the rest
// of each page to be zero.
Digest fingerprint(const Checkpoint& checkpoint, Context& context) {
  Digest digest = digest_of_files(checkpoint, context.pool());
  const int vocabulary = context.plan().entries.at(Role::main).vocabulary;
  std::vector<Token> tokens;
  for (int i = 1; i <= std::min(4, context.context_size()); ++i)
    tokens.push_back(vocabulary * i / 5);
  Sequence sequence = context.new_sequence();
  sequence.adapter_scales.clear();  // a request's scales go into its prefix keys
  const Feed feed{&sequence, tokens, 0};
  context.decode({&feed, 1}, {});
  const PagePool& pool = context.pages();
  for (size_t i = 0; i < pool.streams().size(); ++i) {
    std::vector<uint8_t> page(pool.streams()[i].page_bytes);
    pool.memory().read_page(sequence.pages().tables()[i][0], page);
    digest = digest_of(page, digest);
  }
  return digest;
}

}  // namespace puna
