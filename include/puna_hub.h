/* Names on the Hugging Face hub, as local paths. It is a library of its own, libpuna-hub, so that
 * libpuna links no network code. The rules at the top of puna.h hold here too. */
#ifndef PUNA_HUB_H
#define PUNA_HUB_H

#include "puna.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct puna_hub_options {
  size_t size;
  int32_t tokenizer_only; /* if not 0, no safetensors weights are fetched */
  int32_t threads;        /* for quantizing a safetensors repo that is named with a TYPE */
  /* `stage` is a file's name, "Connecting", or a stage of quantizing. It repeats during a wait. */
  puna_progress_callback* progress;
  void* progress_data;
  puna_log_callback* log; /* NULL for stderr */
  void* log_data;
} puna_hub_options;

/* `name` is a path that exists, which comes back as it is, or owner/repo[:TYPE]. What the cache
 * lacks is downloaded. Free `path` with puna_buffer_free. */
PUNA_API puna_status puna_hub_resolve(const char* name, const puna_hub_options* options,
                                      puna_buffer* path);
/* As puna_last_error, for this library's calls. */
PUNA_API const char* puna_hub_last_error(void);

#ifdef __cplusplus
}
#endif
#endif
