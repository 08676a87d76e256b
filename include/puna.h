/* Puna's C interface. docs/user/library.md is its guide.
 *
 * Errors. A function that can fail returns a status. After a negative one, puna_last_error has the
 * message, and nothing has changed. No function ends the process.
 *
 * Options. Each struct starts with its own size, so that later releases can add fields. Zero is
 * every field's default, and a null pointer to options means all defaults:
 *     puna_model_options options = {sizeof options};
 *
 * Handles. Each keeps alive whatever it needs, so they may be freed in any order, on any thread.
 * Freeing NULL does nothing. Do not free one while another thread is in a call on it.
 *
 * Threads. Any number may use a model, an adapter or an engine at once. A request, a context, a
 * sampler or a grammar takes one call at a time, and answers PUNA_BUSY to a second. A callback runs
 * only during a call, on the thread that made it. No handle survives fork().
 *
 * Text is UTF-8. Where it comes with a size, it may hold any bytes.
 */
#ifndef PUNA_H
#define PUNA_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define PUNA_API __attribute__((visibility("default")))

typedef struct puna_model puna_model;
typedef struct puna_adapter puna_adapter;
typedef struct puna_engine puna_engine;
typedef struct puna_request puna_request;
typedef struct puna_context puna_context;
typedef struct puna_sampler puna_sampler;
typedef struct puna_grammar puna_grammar;
typedef int32_t puna_token;

/* ---- Basics ---- */

typedef int32_t puna_status;
enum {
  PUNA_OK = 0,
  PUNA_END = 1,          /* a request has no more events */
  PUNA_WAITING = 2,      /* a request had no event before the timeout */
  PUNA_ERROR = -1,       /* a bad argument, file or request */
  PUNA_CANCELLED = -2,   /* by puna_request_cancel, or by a callback's result */
  PUNA_NO_MEMORY = -3,   /* the system refused an allocation */
  PUNA_NO_ROOM = -4,     /* the context or its KV cache is full */
  PUNA_UNSUPPORTED = -5, /* the model's kind of state cannot do this */
  PUNA_BUSY = -6,        /* the handle is in another call */
  PUNA_CALLBACK_THREW = -7,
  PUNA_INTERNAL = -8 /* a damaged model, or a bug in Puna */
};

/* The message of this thread's last failure, valid until its next one. Never NULL. */
PUNA_API const char* puna_last_error(void);
PUNA_API const char* puna_version(void);

/* Memory that a call has allocated for you. A zero byte follows its `size` bytes. */
typedef struct puna_buffer {
  void* data;
  size_t size;
} puna_buffer;
PUNA_API void puna_buffer_free(puna_buffer* buffer);

/* JSON: version, isa, isas, devices, threads, memory, and the built-in chat_templates. */
PUNA_API puna_status puna_system_info(puna_buffer* json);

enum { PUNA_LOG_INFO = 0, PUNA_LOG_WARNING = 1 };
typedef void puna_log_callback(void* data, int32_t level, const char* line);
/* Sends the log to `callback`. With NULL, the default, warnings go to stderr. It returns only after
 * any line that is being logged is done. */
PUNA_API void puna_set_log(puna_log_callback* callback, void* data);

/* Either callback cancels the call by returning a value other than 0. */
typedef int32_t puna_progress_callback(void* data, const char* stage, double fraction);
typedef int32_t puna_abort_callback(void* data);

/* ---- Models ---- */

enum {
  PUNA_WEIGHTS_PACKED = 0, /* copied into memory as far as `memory` allows; the rest is mapped */
  PUNA_WEIGHTS_MAPPED = 1, /* left in the mapped file: the same results, more slowly */
  PUNA_WEIGHTS_NONE = 2    /* for the vocabulary, the template, the metadata and estimates */
};

enum { PUNA_ALL = -1 };

typedef struct puna_model_options {
  size_t size;
  int32_t weights;
  int32_t threads;                /* used while loading, and by puna_tokenize_batch */
  uint64_t memory;                /* bytes for weights and one context; 0 for what is free */
  const char* devices;            /* "cpu", "cuda", or such as "cuda:0,cuda:1"; NULL for the best */
  const char* chat_template;      /* the name of a built-in template */
  const char* chat_template_file; /* the path of a Jinja template, in place of that name */
  const char* tokenizer_family;   /* as --tokenizer-pre */
  const char* overrides;          /* a JSON object of metadata keys and their new values */
  puna_progress_callback* progress;
  void* progress_data;
  /* How many of the last layers run on GPUs, or PUNA_ALL; 0 for as many as fit. */
  int32_t gpu_layers;
  /* How many of the first layers, or PUNA_ALL, keep their MoE experts on the CPU. */
  int32_t cpu_expert_layers;
  /* Bytes on all GPUs together, for the weights and one context; 0 for what is free. */
  uint64_t gpu_memory;
  /* Each GPU's share of the layers, such as "3,1"; NULL to go by free memory. */
  const char* gpu_shares;
} puna_model_options;

/* `path` is a GGUF file (any of its shards) or a Hugging Face folder. puna_hub.h finds one for a
 * name on the hub. All contexts and engines of a model share its weights. */
PUNA_API puna_status puna_model_load(const char* path, const puna_model_options* options,
                                     puna_model** model);
PUNA_API void puna_model_free(puna_model* model);
/* Keeps the weights out of swap, with mlock. */
PUNA_API puna_status puna_model_lock(const puna_model* model);

enum {
  PUNA_MODEL_GENERATES = 1, /* it can give logits */
  PUNA_MODEL_EMBEDS = 2,    /* its files say that it is for embeddings, or for ranking */
  PUNA_MODEL_RANKS = 4,
  PUNA_MODEL_ENCODER = 8, /* its decoder reads an encoder's output */
  PUNA_MODEL_BIDIRECTIONAL = 16,
  PUNA_MODEL_ATTENDS = 32,   /* it has attention, and so a KV cache */
  PUNA_MODEL_RECURRENT = 64, /* it has recurrent state, which cannot be rewound */
  PUNA_MODEL_SHIFTS = 128,   /* puna_sequence_shift works on it */
  PUNA_MODEL_ADDS_BOS = 256, /* these three tell what puna_tokenize adds to a text */
  PUNA_MODEL_ADDS_END = 512,
  PUNA_MODEL_ADDS_SPACE = 1024
};

/* The strings last as long as the model. A special token that the model lacks is -1. For a file
 * with no tensors, only what its vocabulary tells is filled in. */
typedef struct puna_model_info {
  size_t size;
  const char* architecture;
  const char* chat_template; /* NULL if it has none */
  uint64_t parameters;
  uint64_t file_bytes;
  uint32_t traits;    /* PUNA_MODEL_ flags */
  int32_t vocabulary; /* the width of the logits */
  int32_t embedding_width;
  int32_t layers;
  int32_t context_length;
  int32_t window; /* the size of the sliding attention window, or 0 */
  puna_token bos, eos, decoder_start;
  puna_token infill_prefix, infill_suffix, infill_middle, infill_pad, infill_repo, infill_separator;
} puna_model_info;
PUNA_API puna_status puna_model_get_info(const puna_model* model, puna_model_info* info);

/* Gives the value of a key in the GGUF file or in config.json, as JSON: null if it is absent. With
 * a NULL key, it gives the list of keys. */
PUNA_API puna_status puna_model_metadata(const puna_model* model, const char* key,
                                         puna_buffer* json);

/* ---- Text ---- */

enum {
  PUNA_NO_ENDS = 1, /* add no BOS, EOS or other token around the text */
  PUNA_SPECIAL = 2  /* parse control tokens in the text; show them when detokenizing */
};
/* `tokens` gets an array of puna_token. */
PUNA_API puna_status puna_tokenize(const puna_model* model, const char* text, size_t size,
                                   uint32_t flags, puna_buffer* tokens);
/* Writes the first `capacity` tokens to the caller's array, and returns the number that the text
 * has, which may be more; or a negative status. It saves a binding the call that frees a buffer. */
PUNA_API int32_t puna_tokenize_into(const puna_model* model, const char* text, int32_t size,
                                    uint32_t flags, puna_token* tokens, int32_t capacity);
/* Tokenizes `count` texts, which lie end to end in `texts` and have the given `sizes`, on the
 * model's threads. `tokens` gets their tokens end to end, and `token_counts` the number of each. */
PUNA_API puna_status puna_tokenize_batch(const puna_model* model, const char* texts,
                                         const size_t* sizes, size_t count, uint32_t flags,
                                         size_t* token_counts, puna_buffer* tokens);
/* The only flag that it takes is PUNA_SPECIAL. */
PUNA_API puna_status puna_detokenize(const puna_model* model, const puna_token* tokens,
                                     size_t count, uint32_t flags, puna_buffer* text);

typedef struct puna_token_info {
  size_t size;
  const char* piece; /* its bytes in the middle of a text; they last as long as the model */
  size_t piece_size;
  int32_t is_control;
  int32_t ends_reply;
} puna_token_info;
PUNA_API puna_status puna_token_get_info(const puna_model* model, puna_token token,
                                         puna_token_info* info);

/* Applies the model's chat template. `json` has a chat request's messages, and perhaps its tools,
 * add_generation_prompt and chat_template_kwargs. `text` or `tokens` may be NULL. Use the tokens as
 * the prompt: in them, a control token that a message spells stays plain text. */
PUNA_API puna_status puna_render_chat(const puna_model* model, const char* json, puna_buffer* text,
                                      puna_buffer* tokens);
/* As puna_render_chat with no model. It takes a built-in template's name, or Jinja source. */
PUNA_API puna_status puna_render_template(const char* name_or_source, const char* json,
                                          puna_buffer* text);

/* ---- Adapters ---- */

/* Loads a LoRA adapter from a GGUF file or a PEFT folder, and checks that it fits the model. */
PUNA_API puna_status puna_adapter_load(const puna_model* model, const char* path,
                                       puna_adapter** adapter);
PUNA_API void puna_adapter_free(puna_adapter* adapter);
/* As puna_model_metadata. */
PUNA_API puna_status puna_adapter_metadata(const puna_adapter* adapter, const char* key,
                                           puna_buffer* json);

/* ---- What engines and contexts have in common ---- */

enum {
  PUNA_OUTPUT_USUAL = 0, /* logits or embeddings, as the model's files say */
  PUNA_OUTPUT_LOGITS = 1,
  PUNA_OUTPUT_EMBEDDINGS = 2
};

typedef struct puna_context_options {
  size_t size;
  int32_t threads;
  int32_t context_size; /* the most tokens in a sequence; 0 for the model's own limit */
  int32_t batch_size;   /* tokens computed in one step; a larger batch takes several */
  int32_t output;
  const char* pooling;  /* as --pooling; it implies embeddings */
  const char* key_type; /* KV cache types, as -ctk and -ctv, such as "q8_0" */
  const char* value_type;
  const puna_adapter* const* adapters;
  const float* adapter_scales; /* NULL for a scale of 1 each */
  size_t adapter_count;
  /* If not 0, the KV cache keeps tokens that have left a sliding window, so that a sequence can be
   * rewound by any distance. */
  int64_t keeps_windows;
} puna_context_options;

/* In bytes. `cache` is the KV cache of one full sequence, which is allocated only as it fills. */
typedef struct puna_memory {
  size_t size;
  uint64_t weights, working, cache;
} puna_memory;
PUNA_API puna_status puna_model_estimate(const puna_model* model,
                                         const puna_context_options* options, puna_memory* memory);

/* ---- Requests: whole replies, batched across all threads ---- */

typedef struct puna_engine_options {
  size_t size;
  int32_t parallel;  /* how many replies are generated at once; 0 for 16 */
  int32_t kv_tokens; /* the size of their shared KV cache, in tokens */
  const char* draft; /* speculative decoding: "auto" (the default), "ngram", "mtp" or "none" */
  const puna_model* draft_model;
} puna_engine_options;

PUNA_API puna_status puna_engine_create(const puna_model* model,
                                        const puna_context_options* context,
                                        const puna_engine_options* options, puna_engine** engine);
PUNA_API void puna_engine_free(puna_engine* engine);

/* The kinds of request. They take the fields of /v1/completions, /v1/chat/completions,
 * /v1/embeddings and /v1/rerank, which docs/user/apis.md lists, and answer as those routes do. */
enum { PUNA_GENERATE = 0, PUNA_CHAT = 1, PUNA_EMBED = 2, PUNA_RERANK = 3 };

/* `text` and `texts` stand for fields of `json`, so that simple uses need no JSON library. */
typedef struct puna_request_options {
  size_t size;
  const char* json;         /* an object of fields, such as {"stream": true, "max_tokens": 50} */
  const char* text;         /* the prompt, a last message from the user, an input, or the query */
  const char* const* texts; /* prompts, inputs or documents */
  size_t text_count;
} puna_request_options;

/* Starts a request, and does not wait for it. If a field cannot be honoured, the error comes from
 * puna_request_next. */
PUNA_API puna_status puna_request_start(puna_engine* engine, int32_t kind,
                                        const puna_request_options* options,
                                        puna_request** request);

/* The whole response or, with "stream", one chunk. Its pointers last until the next call on the
 * request. */
typedef struct puna_event {
  size_t size;
  const char* json;
  const char* text; /* the first choice's new text, without reasoning or tool calls */
  size_t text_size;
  /* Embeddings, a row for each input; or each document's score (or NaN), in their order. */
  const float* values;
  size_t rows, width;
} puna_event;

/* Waits for the next event, for `milliseconds` at most, or with no limit if that is negative.
 * Returns PUNA_OK, PUNA_WAITING, PUNA_END, or the request's failure. */
PUNA_API puna_status puna_request_next(puna_request* request, int32_t milliseconds,
                                       puna_event* event);
/* Any thread may call it at any time, and so may a signal handler. */
PUNA_API void puna_request_cancel(puna_request* request);
/* Cancels the request, and waits for the engine's current step. */
PUNA_API void puna_request_free(puna_request* request);

/* ---- Steps: one batch at a time ---- */

PUNA_API puna_status puna_context_create(const puna_model* model,
                                         const puna_context_options* options,
                                         puna_context** context);
PUNA_API void puna_context_free(puna_context* context);

/* Neither of these clears the KV cache. The adapters apply to all tokens from now on. */
PUNA_API puna_status puna_context_set_threads(puna_context* context, int32_t threads);
PUNA_API puna_status puna_context_set_adapters(puna_context* context,
                                               const puna_adapter* const* adapters,
                                               const float* scales, size_t count);
/* The callback is called many times in each step, and can abort the batch. */
PUNA_API puna_status puna_context_set_abort(puna_context* context, puna_abort_callback* callback,
                                            void* data);

/* A batch has a row for each token. A sequence id is any number from 0 on. Give `tokens` or
 * `embeddings`; the other arrays may be NULL. Each has an entry for each row, unless noted. */
typedef struct puna_batch {
  size_t size;
  size_t rows;
  const puna_token* tokens;
  const float* embeddings;        /* embedding_width numbers for each row */
  const int32_t* positions;       /* each follows its sequence's last; the first may be any */
  const int32_t* sequence_counts; /* how many sequences each row is in; NULL for one */
  const int32_t* sequences;       /* the sequence ids of all rows, joined; NULL for 0 */
  const uint8_t* wanted;          /* not 0 to get the row's logits; NULL for the last row */
  const int32_t* types;           /* token type ids: which text of a pair a token is in */
} puna_batch;

/* Computes the batch, and appends each row to its sequences. A row's result is that of the first
 * sequence that it names. If the call fails or is aborted, the KV cache and the last results stay
 * as they were. A bidirectional model takes whole texts, and caches nothing. */
PUNA_API puna_status puna_decode(puna_context* context, const puna_batch* batch);
/* For PUNA_MODEL_ENCODER: empties each sequence, and encodes the text for its decoder to read. */
PUNA_API puna_status puna_encode(puna_context* context, const puna_batch* batch);

/* The logits of the wanted rows, or the hidden state of every row. Valid until the next decode. */
typedef struct puna_results {
  size_t size;
  float* values;
  const int32_t* batch_rows; /* the batch row of each result, ascending */
  size_t rows, width;
} puna_results;
PUNA_API puna_status puna_get_results(puna_context* context, puna_results* results);
/* Gives a sequence's embedding, or its scores, from its rows in the last batch. It is pooled and
 * taken through the model's head, but not normalised. `floats` gets an array of float. */
PUNA_API puna_status puna_get_pooled(puna_context* context, int32_t sequence, puna_buffer* floats);

/* The sequence functions take the positions from `first` up to, but not including, `last`;
 * INT32_MAX is the end. They return PUNA_UNSUPPORTED for an edit that the model's state does not
 * allow, such as rewinding a recurrent model. */

/* `sequence` may be PUNA_ALL. */
PUNA_API puna_status puna_sequence_remove(puna_context* context, int32_t sequence, int32_t first,
                                          int32_t last);
/* Replaces `to` with that range of `from`. The two share memory until they differ. */
PUNA_API puna_status puna_sequence_copy(puna_context* context, int32_t from, int32_t to,
                                        int32_t first, int32_t last);
/* Adds `delta` to the positions, and reapplies RoPE to the keys. The tokens' order must stay. */
PUNA_API puna_status puna_sequence_shift(puna_context* context, int32_t sequence, int32_t first,
                                         int32_t last, int32_t delta);
/* Removes all other sequences. With PUNA_ALL, it empties the cache, encoders' texts included. */
PUNA_API puna_status puna_sequence_keep(puna_context* context, int32_t sequence);

/* The arrays last until the context's next call other than a `get`. A row that was given as an
 * embedding has the token -1. */
typedef struct puna_sequence_info {
  size_t size;
  size_t count;
  const puna_token* tokens;
  const int32_t* positions;
} puna_sequence_info;
PUNA_API puna_status puna_sequence_get_info(puna_context* context, int32_t sequence,
                                            puna_sequence_info* info);

typedef struct puna_context_info {
  size_t size;
  int32_t threads, context_size, batch_size, output;
  const char* pooling;      /* the first pooling's name (static), or NULL for logits */
  const int32_t* sequences; /* ids of non-empty sequences; valid until the context's next call */
  size_t sequence_count;
  uint64_t cache_bytes, cache_limit;
  /* Totals since its creation. A batch with one row for each sequence counts as decoding. */
  uint64_t prompt_tokens, decoded_tokens;
  double prompt_seconds, decode_seconds;
} puna_context_info;
PUNA_API puna_status puna_context_get_info(puna_context* context, puna_context_info* info);

/* Saved state holds one sequence or, with PUNA_ALL, the whole KV cache. It opens on any CPU and in
 * any later release, but only with the same weights, overrides, cache types and adapters. A
 * sequence may be restored under another id. State is restored whole or not at all. */

/* With NULL for `data`, it only gives the size. */
PUNA_API puna_status puna_state_save(puna_context* context, int32_t sequence, void* data,
                                     size_t capacity, size_t* size);
/* If `used` is not NULL, it gets the size of the state, and other bytes may follow the state. */
PUNA_API puna_status puna_state_restore(puna_context* context, int32_t sequence, const void* data,
                                        size_t size, size_t* used);
/* The file appears whole or not at all. It holds a note of your own, which may be NULL. */
PUNA_API puna_status puna_state_save_file(puna_context* context, int32_t sequence, const char* path,
                                          const void* note, size_t note_size);
PUNA_API puna_status puna_state_restore_file(puna_context* context, int32_t sequence,
                                             const char* path, puna_buffer* note);

/* ---- Grammars ---- */

enum { PUNA_GBNF = 0, PUNA_REGEX = 1, PUNA_CHOICES = 2, PUNA_JSON_SCHEMA = 3 };

/* For PUNA_CHOICES, `source` is a JSON list of strings. With triggers, the grammar is lazy: the
 * text is unconstrained until a trigger appears, and must match from the trigger's start. */
PUNA_API puna_status puna_grammar_create(const puna_model* model, int32_t kind, const char* source,
                                         const char* const* triggers, size_t trigger_count,
                                         puna_grammar** grammar);
PUNA_API puna_status puna_grammar_clone(puna_grammar* grammar, puna_grammar** copy);
PUNA_API void puna_grammar_free(puna_grammar* grammar);
/* Bit t % 32 of word t / 32 is set if token t may come next. The words last until the grammar's
 * next call. An end token has its bit exactly when the text so far matches. */
PUNA_API puna_status puna_grammar_mask(puna_grammar* grammar, const uint32_t** words,
                                       size_t* count);
PUNA_API puna_status puna_grammar_accept(puna_grammar* grammar, puna_token token);
PUNA_API puna_status puna_grammar_accept_text(puna_grammar* grammar, const char* text, size_t size);

/* ---- Sampler chains ---- */

typedef struct puna_candidate {
  puna_token token;
  float logit;
  float probability;
} puna_candidate;

/* A custom sampler step. It may change logits, reorder the candidates, and lower `count`. It should
 * ignore `probability`. A result other than 0 cancels the call. */
typedef int32_t puna_sampler_callback(void* data, puna_candidate* candidates, size_t* count,
                                      const puna_token* history, size_t history_size);

/* Makes an empty chain, which draws from the softmax. Its random numbers depend on the seed and on
 * the length of its history, as a request's do. `model` may be NULL, unless DRY's sequence breakers
 * or "infill" are used. */
PUNA_API puna_status puna_sampler_create(const puna_model* model, uint64_t seed,
                                         puna_sampler** sampler);
PUNA_API puna_status puna_sampler_clone(puna_sampler* sampler, puna_sampler** copy);
PUNA_API void puna_sampler_free(puna_sampler* sampler);

/* Appends the steps that these request fields switch on, such as {"top_k": 40, "temperature": 0.7},
 * in their usual order or in that of "samplers". Mirostat ends a chain. */
PUNA_API puna_status puna_sampler_add(puna_sampler* sampler, const char* json);
/* A bias of minus infinity bans its token. */
PUNA_API puna_status puna_sampler_add_biases(puna_sampler* sampler, const puna_token* tokens,
                                             const float* biases, size_t count);
/* The chain takes a copy of the grammar in its present state. Add it before other steps, which
 * might otherwise leave no token that it allows. */
PUNA_API puna_status puna_sampler_add_grammar(puna_sampler* sampler, puna_grammar* grammar);
/* `data` must last as long as the chain and its clones. */
PUNA_API puna_status puna_sampler_add_custom(puna_sampler* sampler, puna_sampler_callback* callback,
                                             void* data);

/* Begins a reply to this prompt, which may be empty. Grammars and Mirostat start again. */
PUNA_API puna_status puna_sampler_start(puna_sampler* sampler, const puna_token* prompt,
                                        size_t count);
/* Runs the steps, draws a token, and accepts it. */
PUNA_API puna_status puna_sample(puna_sampler* sampler, const float* logits, size_t count,
                                 puna_token* token);
/* With puna_sampler_accept, does puna_sample in two parts. It runs the steps, and leaves the
 * remaining candidates in any order. If `token` is not NULL, it also sets their probabilities and
 * draws one. It does not accept that token, though Mirostat learns from it. */
PUNA_API puna_status puna_sampler_apply(puna_sampler* sampler, puna_candidate* candidates,
                                        size_t* count, puna_token* token);
PUNA_API puna_status puna_sampler_accept(puna_sampler* sampler, puna_token token);

/* ---- Quantizing ---- */

/* The fields are the options of `puna quantize`. Give `type` or `target_bytes`. */
typedef struct puna_quantize_options {
  size_t size;
  const char* type;
  uint64_t target_bytes;
  uint64_t shard_bytes;
  uint64_t memory;
  const char* const* tensor_types; /* each is PART=TYPE */
  size_t tensor_type_count;
  const char* imatrix;          /* a path */
  const char* calibration_text; /* NULL for text that the model writes itself */
  int32_t calibration_chunks;
  int32_t fast;
  int32_t dry_run;
  int32_t threads;
  puna_progress_callback* progress;
  void* progress_data;
} puna_quantize_options;

/* `report` may be NULL. It gets JSON: files, bytes, bits_per_weight, tensors and, after
 * calibration, mean_kld and same_top. With a NULL source, it only checks the options. A failure
 * in the last stages, which measure the finished files, leaves them in place. */
PUNA_API puna_status puna_quantize(const char* source, const char* output,
                                   const puna_quantize_options* options, puna_buffer* report);

#ifdef __cplusplus
}
#endif
#endif
