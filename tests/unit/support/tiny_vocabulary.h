#pragma once

#include "base/token.h"
#include "weights/checkpoint/metadata.h"

namespace puna {

enum : Token { kUnknown, kBos, kEnd, kA, kB, kC, kAb, kBc, kAbc, kSpace, kU, kMark };

inline Metadata vocabulary() {
  Metadata metadata;
  metadata.set("tokenizer.ggml.model", std::string("llama"));
  metadata.set("tokenizer.ggml.tokens", Metadata::Strings{"<unk>", "<s>", "</s>", "a", "b", "c",
                                                          "ab", "bc", "abc", "\u2581", "u", "<m>"});
  metadata.set("tokenizer.ggml.token_type", Metadata::Integers{2, 3, 3, 1, 1, 1, 1, 1, 1, 1, 1, 3});
  metadata.set("tokenizer.ggml.scores", Metadata::Numbers(12, 0));
  metadata.set("tokenizer.ggml.add_space_prefix", false);
  metadata.set("tokenizer.ggml.add_bos_token", true);
  metadata.set("tokenizer.ggml.bos_token_id", int64_t{kBos});
  metadata.set("tokenizer.ggml.eos_token_id", int64_t{kEnd});
  metadata.set("tokenizer.chat_template",
               std::string("{{ bos_token }}{% for m in messages %}{{ m.content }}<m>{% endfor %}"));
  return metadata;
}

}  // namespace puna
