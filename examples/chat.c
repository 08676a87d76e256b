/* Streams one reply: chat-c model.gguf "Name a colour."
 * To build it: cc chat.c -o chat-c $(pkg-config --cflags --libs puna) */
#include <puna.h>
#include <stdio.h>

int main(int argc, char** argv) {
  if (argc != 3) {
    fprintf(stderr, "usage: %s MODEL PROMPT\n", argv[0]);
    return 2;
  }
  const puna_request_options options = {
      .size = sizeof options,
      .json = "{\"stream\": true, \"seed\": 1, \"max_tokens\": 40}",
      .text = argv[2],
  };
  puna_model* model = NULL;
  puna_engine* engine = NULL;
  puna_request* request = NULL;
  puna_event event = {.size = sizeof event};

  puna_status status = puna_model_load(argv[1], NULL, &model);
  if (status == PUNA_OK) status = puna_engine_create(model, NULL, NULL, &engine);
  if (status == PUNA_OK) status = puna_request_start(engine, PUNA_CHAT, &options, &request);
  while (status == PUNA_OK && (status = puna_request_next(request, -1, &event)) == PUNA_OK) {
    fwrite(event.text, 1, event.text_size, stdout);
    fflush(stdout);
  }
  if (status == PUNA_END) {
    putchar('\n');
  } else {
    fprintf(stderr, "%s\n", puna_last_error());
  }
  puna_request_free(request);
  puna_engine_free(engine);
  puna_model_free(model);
  return status == PUNA_END ? 0 : 1;
}
