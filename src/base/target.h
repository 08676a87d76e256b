#pragma once

// The functions between PUNA_BEGIN_TARGET("avx2") and PUNA_END_TARGET are compiled for that
// instruction set. Include all shared headers first, so that their inline functions are not.
#define PUNA_PRAGMA(text) _Pragma(#text)
#ifdef __clang__
#define PUNA_BEGIN_TARGET(features) \
  PUNA_PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define PUNA_END_TARGET PUNA_PRAGMA(clang attribute pop)
#else
#define PUNA_BEGIN_TARGET(features) \
  PUNA_PRAGMA(GCC push_options)     \
  PUNA_PRAGMA(GCC target(features))
#define PUNA_END_TARGET PUNA_PRAGMA(GCC pop_options)
#endif
