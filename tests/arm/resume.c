/* resume MODEL CACHE-TYPE STATE ID... restores STATE if it exists, decodes the ids, saves the state
 * there, and writes the last logits to stdout. */
#include <puna.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void check(puna_status status) {
  if (status == PUNA_OK) return;
  fprintf(stderr, "%s\n", puna_last_error());
  exit(1);
}

int main(int argc, char** argv) {
  if (argc < 5) return 2;
  const puna_context_options options = {
      .size = sizeof options, .threads = 1, .key_type = argv[2], .value_type = argv[2]};
  const char* state = argv[3];
  puna_token ids[argc];
  for (int i = 4; i < argc; ++i) ids[i - 4] = atoi(argv[i]);
  const puna_batch batch = {.size = sizeof batch, .rows = argc - 4, .tokens = ids};
  puna_results logits = {.size = sizeof logits};
  puna_model* model = NULL;
  puna_context* context = NULL;

  check(puna_model_load(argv[1], NULL, &model));
  check(puna_context_create(model, &options, &context));
  if (access(state, F_OK) == 0) check(puna_state_restore_file(context, PUNA_ALL, state, NULL));
  check(puna_decode(context, &batch));
  check(puna_get_results(context, &logits));
  fwrite(logits.values, sizeof(float), logits.width, stdout);
  check(puna_state_save_file(context, PUNA_ALL, state, NULL, 0));
  puna_context_free(context);
  puna_model_free(model);
}
