#pragma once

#include <puna.h>

#include <cmath>
#include <functional>

#include "support/testing.h"

#define EXPECT_OK(call) EXPECT_EQ(call, PUNA_OK) << puna_last_error()
#define EXPECT_FAILS(call, status, words) \
  EXPECT_EQ(call, status);                \
  EXPECT_THAT(puna_last_error(), HasSubstr(words))

namespace puna {

using Tokens = std::vector<puna_token>;
using Floats = std::vector<float>;

template <class Handle>
using Owned = std::unique_ptr<Handle, void (*)(Handle*)>;

// A random Llama with the tiny vocabulary. With one layer, a token's keys depend on no other.
Path write_model(const TemporaryFolder& folder, int layers = 2, unsigned seed = 1);
Path write_adapter(const TemporaryFolder& folder);
Tokens random_tokens(int count, unsigned seed = 1);
std::string take(puna_buffer& buffer);

// Runs `body` with its first allocation failing, then its second, until it needs no more. Only
// those of this thread count, and of `least_bytes` or more.
void fail_each_allocation(const std::function<puna_status()>& body,
                          const std::function<void()>& check, size_t least_bytes = 0);

class Library : public ::testing::Test {
 protected:
  static Owned<puna_model> load(const Path& file, puna_model_options options = {});
  static Owned<puna_context> context_of(const Owned<puna_model>& from,
                                        puna_context_options options = {});
  static puna_status try_to_add(const Owned<puna_context>& to, const Tokens& tokens,
                                int sequence = 0);
  // Both give the logits.
  static Floats add(const Owned<puna_context>& to, const Tokens& tokens, int sequence = 0);
  static Floats results(const Owned<puna_context>& of);
  static std::string save(const Owned<puna_context>& of, int sequence = PUNA_ALL);
  Floats alone(const Tokens& tokens) const { return add(context_of(model), tokens); }

  TemporaryFolder folder;
  Path path = write_model(folder);
  Owned<puna_model> model = load(path);
  Owned<puna_context> context = context_of(model);
};

inline Tokens operator+(Tokens first, const Tokens& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace puna
