/* The C interface: a thin layer over <tinfer/tinfer.hpp>, whose headers say more of each feature. It is C99.
 *
 *     tinfer_model_load("model.onnx", NULL, &model);
 *     tinfer_session_create(model, NULL, &session);
 *     tinfer_value_wrap(TINFER_FLOAT32, 2, shape, data, &input);
 *     tinfer_session_run(session, &input, 1, &output, 1, NULL);
 *
 * - A function that can fail returns a status, and `tinfer_last_error` gives the message. None throws or aborts.
 * - A null pointer is TINFER_ERROR_USAGE, except for options (the defaults), arrays of no items and `*_free`.
 * - An object comes back through the last parameter, which is null after a failure. Free each with its own `*_free`,
 *   in any order. Strings and arrays that describe an object are valid for as long as it lives.
 * - A struct of options that is all zeros holds the defaults.
 */
#ifndef TINFER_TINFER_H_
#define TINFER_TINFER_H_

#include <stddef.h>
#include <stdint.h>

#include "tinfer/export.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Errors ---- */

typedef enum tinfer_status {
  TINFER_OK = 0,
  TINFER_ERROR_INTERNAL = 1,    /* An exception that is not tinfer's, such as from a custom operator. */
  TINFER_ERROR_USAGE = 2,       /* An option or argument that makes no sense. */
  TINFER_ERROR_INVALID = 3,     /* A bad model, input, buffer or file. */
  TINFER_ERROR_UNSUPPORTED = 4, /* Valid, but not something that tinfer implements. */
  TINFER_ERROR_LIMIT = 5,       /* Past a stated limit, or out of memory. */
  TINFER_ERROR_CANCELLED = 6
} tinfer_status;

/* The message of the calling thread's last failure, valid until its next; "" if there has been none. */
TINFER_API const char* tinfer_last_error(void);

/* ---- Values: what goes into a run, and what comes out ---- */

/* An element type, numbered as in ONNX's TensorProto. Those without a name here work too. */
typedef int32_t tinfer_dtype;
enum {
  TINFER_UNDEFINED = 0,
  TINFER_FLOAT32 = 1,
  TINFER_UINT8 = 2,
  TINFER_INT8 = 3,
  TINFER_UINT16 = 4,
  TINFER_INT16 = 5,
  TINFER_INT32 = 6,
  TINFER_INT64 = 7,
  TINFER_STRING = 8,
  TINFER_BOOL = 9,
  TINFER_FLOAT16 = 10,
  TINFER_FLOAT64 = 11,
  TINFER_UINT32 = 12,
  TINFER_UINT64 = 13,
  TINFER_COMPLEX64 = 14,
  TINFER_COMPLEX128 = 15,
  TINFER_BFLOAT16 = 16
};

typedef enum tinfer_kind { TINFER_NONE, TINFER_TENSOR, TINFER_SEQUENCE, TINFER_MAP } tinfer_kind;

typedef struct tinfer_value tinfer_value;

typedef struct tinfer_contents {
  tinfer_kind kind;
  size_t count; /* The elements of a tensor, the items of a sequence, or 2 for a map. The rest is of tensors only. */
  tinfer_dtype dtype;
  size_t rank;
  const int64_t* shape;
  void* data; /* Dense and row-major. Null for strings. */
  size_t bytes;
} tinfer_contents;

/* A tensor over the caller's memory, with no copy. The memory must be aligned for its type and outlive every use of
 * the value. It is written only if the value is given as an output. */
TINFER_API tinfer_status tinfer_value_wrap(tinfer_dtype dtype, size_t rank, const int64_t* shape, const void* data,
                                           tinfer_value** value);
/* A tensor with a copy of as many null-terminated strings as the shape holds. */
TINFER_API tinfer_status tinfer_value_strings(size_t rank, const int64_t* shape, const char* const* strings,
                                              tinfer_value** value);
/* A sequence, or a map from the elements of one tensor to those of another. They copy wrapped memory. */
TINFER_API tinfer_status tinfer_value_sequence(tinfer_value* const* items, size_t count, tinfer_value** value);
TINFER_API tinfer_status tinfer_value_map(const tinfer_value* keys, const tinfer_value* values, tinfer_value** value);
/* An empty optional. */
TINFER_API tinfer_status tinfer_value_none(tinfer_value** value);
TINFER_API tinfer_status tinfer_value_load_npy(const char* path, tinfer_value** value);
TINFER_API void tinfer_value_free(tinfer_value* value);

TINFER_API tinfer_status tinfer_value_contents(const tinfer_value* value, tinfer_contents* contents);
/* An element of a tensor of strings. It is null-terminated, but may hold zeros too; `length` may be null. */
TINFER_API tinfer_status tinfer_value_string(const tinfer_value* value, size_t index, const char** text,
                                             size_t* length);
/* An item of a sequence; of a map, the keys (0) or the values (1). */
TINFER_API tinfer_status tinfer_value_item(const tinfer_value* value, size_t index, tinfer_value** item);

/* ---- Models: immutable, and safe to share between threads ---- */

typedef struct tinfer_model tinfer_model;

typedef struct tinfer_log {
  void (*write)(void* user, const char* line);
  void* user;
} tinfer_log;

/* A value for a symbol in the inputs' shapes. */
typedef struct tinfer_size {
  const char* symbol;
  int64_t value;
} tinfer_size;

typedef struct tinfer_load_options {
  int no_optimize;            /* Nonzero to run the graph as written, on plain kernels. */
  int threads;                /* That read and pack the weights; 0 for all that the process may use. */
  const char* const* outputs; /* Any tensors of the model, to compute in place of its own outputs. */
  size_t output_count;
  const tinfer_size* sizes;
  size_t size_count;
  tinfer_log log;
} tinfer_load_options;

/* What is known of a value before a run. For a sequence, the dtype and shape are those of its items. */
typedef struct tinfer_info {
  const char* name;
  tinfer_kind kind;
  int optional;
  tinfer_dtype dtype;
  int rank;                       /* -1 if it is unknown. */
  const int64_t* shape;           /* -1 for a size that is not a constant. */
  const char* const* expressions; /* Each size as text, such as "64", "(H+1)//2" or "?". */
} tinfer_info;

typedef struct tinfer_property {
  const char* key;
  const char* value;
} tinfer_property;

typedef struct tinfer_description {
  const tinfer_info* inputs;
  size_t input_count;
  const tinfer_info* outputs;
  size_t output_count;
  const tinfer_property* metadata;
  size_t metadata_count;
  const char* const* requirements; /* On the inputs' sizes, such as "S <= 512". */
  size_t requirement_count;
} tinfer_description;

#define TINFER_MAX_RANK 16

typedef struct tinfer_shape {
  int rank; /* -1 if only a run can tell the shape, or the value is not a tensor. */
  int64_t sizes[TINFER_MAX_RANK];
} tinfer_shape;

/* The file, or the bytes, are needed only during the call. */
TINFER_API tinfer_status tinfer_model_load(const char* path, const tinfer_load_options* options, tinfer_model** model);
TINFER_API tinfer_status tinfer_model_load_bytes(const void* bytes, size_t size, const tinfer_load_options* options,
                                                 tinfer_model** model);
TINFER_API void tinfer_model_free(tinfer_model* model);

/* The arithmetic of products. A model runs in float32 if the CPU lacks the one that is asked for. */
typedef int tinfer_precision;
enum { TINFER_PRECISION_F32 = 0, TINFER_PRECISION_BF16 = 1 };

/* The precision that is in effect. */
TINFER_API tinfer_status tinfer_model_precision(const tinfer_model* model, tinfer_precision* precision);

TINFER_API tinfer_status tinfer_model_describe(const tinfer_model* model, tinfer_description* description);
/* The shapes that the outputs have for such inputs, without a run. */
TINFER_API tinfer_status tinfer_model_output_shapes(const tinfer_model* model, tinfer_value* const* inputs,
                                                    size_t input_count, tinfer_shape* shapes, size_t output_count);

/* ---- Inspections: the inferred type and shape of every tensor in the graph as written ---- */

typedef struct tinfer_inspection tinfer_inspection;

/* These read no large weights. They fail on a contradiction, but go on past an unsupported operator. */
TINFER_API tinfer_status tinfer_inspect(const char* path, const tinfer_load_options* options,
                                        tinfer_inspection** inspection);
TINFER_API tinfer_status tinfer_inspect_bytes(const void* bytes, size_t size, const tinfer_load_options* options,
                                              tinfer_inspection** inspection);
TINFER_API void tinfer_inspection_free(tinfer_inspection* inspection);

/* All the named values of the main graph. */
TINFER_API tinfer_status tinfer_inspection_values(const tinfer_inspection* inspection, const tinfer_info** values,
                                                  size_t* count);

/* ---- Limits: they belong to the process, and have the names of the members of tinfer::Limits ---- */

TINFER_API tinfer_status tinfer_set_limit(const char* name, uint64_t value);
TINFER_API tinfer_status tinfer_get_limit(const char* name, uint64_t* value);

/* ---- Loaders: the options that `tinfer_load_options` lacks, in any combination ---- */

typedef struct tinfer_loader tinfer_loader;

/* It keeps a copy of the options, and of all that is set later. Threads may share it while none sets anything. */
TINFER_API tinfer_status tinfer_loader_create(const tinfer_load_options* options, tinfer_loader** loader);
TINFER_API void tinfer_loader_free(tinfer_loader* loader);

TINFER_API tinfer_status tinfer_loader_set_precision(tinfer_loader* loader, tinfer_precision precision);
/* One signature of a TensorFlow model. An empty name means the default one. */
TINFER_API tinfer_status tinfer_loader_set_signature(tinfer_loader* loader, const char* signature);
/* Cuts a TensorFlow graph at the named tensors, which become its inputs. */
TINFER_API tinfer_status tinfer_loader_set_inputs(tinfer_loader* loader, const char* const* names, size_t count);
/* Each later load or inspection that takes longer fails with TINFER_ERROR_LIMIT; 0 for no timeout. */
TINFER_API tinfer_status tinfer_loader_set_timeout(tinfer_loader* loader, double seconds);

/* As `tinfer_model_load`, `tinfer_inspect` and their forms for bytes. */
TINFER_API tinfer_status tinfer_loader_load(const tinfer_loader* loader, const char* path, tinfer_model** model);
TINFER_API tinfer_status tinfer_loader_load_bytes(const tinfer_loader* loader, const void* bytes, size_t size,
                                                  tinfer_model** model);
TINFER_API tinfer_status tinfer_loader_inspect(const tinfer_loader* loader, const char* path,
                                               tinfer_inspection** inspection);
TINFER_API tinfer_status tinfer_loader_inspect_bytes(const tinfer_loader* loader, const void* bytes, size_t size,
                                                     tinfer_inspection** inspection);

/* ---- Cancellation ---- */

typedef struct tinfer_stop tinfer_stop;

TINFER_API tinfer_status tinfer_stop_create(tinfer_stop** stop);
/* Cancels every run that is given `stop`, now or later. Any thread may call it. */
TINFER_API tinfer_status tinfer_stop_request(tinfer_stop* stop);
TINFER_API void tinfer_stop_free(tinfer_stop* stop);

/* ---- Sessions: one for each thread that runs ---- */

typedef struct tinfer_session tinfer_session;

typedef struct tinfer_session_options {
  int threads;         /* 0 for all that the process may use. */
  size_t memory_limit; /* The most bytes of working memory; 0 for no cap. */
  tinfer_log log;
} tinfer_session_options;

TINFER_API tinfer_status tinfer_session_create(const tinfer_model* model, const tinfer_session_options* options,
                                               tinfer_session** session);
TINFER_API void tinfer_session_free(tinfer_session* session);

/* Takes the inputs and outputs in the model's order. An entry of `outputs` is either a tensor to be filled, with the
 * output's dtype and shape, or null: then it is set, on success, to a new value for the caller to free.
 * `stop` may be null. After an error the session can be used again. */
TINFER_API tinfer_status tinfer_session_run(tinfer_session* session, tinfer_value* const* inputs, size_t input_count,
                                            tinfer_value** outputs, size_t output_count, const tinfer_stop* stop);
/* The same, with a name for each input. An optional one may be left out. */
TINFER_API tinfer_status tinfer_session_run_named(tinfer_session* session, const char* const* names,
                                                  tinfer_value* const* inputs, size_t input_count,
                                                  tinfer_value** outputs, size_t output_count, const tinfer_stop* stop);

/* Each later run that takes longer fails with TINFER_ERROR_LIMIT; 0 for no timeout. */
TINFER_API tinfer_status tinfer_session_set_timeout(tinfer_session* session, double seconds);

/* ---- State: outputs that a session keeps, and gives to inputs in its next run ---- */

typedef struct tinfer_binding {
  const char* output;
  const char* input;
  int keep_if_empty; /* Whether an output with no elements leaves the state as it is. */
} tinfer_binding;

/* The bound inputs and outputs are left out of those of a run. With null for `bindings`, it binds those that have the
 * usual names, such as "present.0.key" and "past_key_values.0.key". */
TINFER_API tinfer_status tinfer_session_create_with_state(const tinfer_model* model,
                                                          const tinfer_session_options* options,
                                                          const tinfer_binding* bindings, size_t binding_count,
                                                          tinfer_session** session);
/* A copy of what the next run will get for a bound input, for the caller to free. Before the first run it is none. */
TINFER_API tinfer_status tinfer_session_get_state(const tinfer_session* session, const char* input,
                                                  tinfer_value** value);
/* Keeps a copy of `value`. */
TINFER_API tinfer_status tinfer_session_set_state(tinfer_session* session, const char* input,
                                                  const tinfer_value* value);
TINFER_API tinfer_status tinfer_session_reset_state(tinfer_session* session);

/* ---- Memory ---- */

/* The working memory that the session keeps between runs, and a call that gives it back. */
TINFER_API tinfer_status tinfer_session_memory_held(const tinfer_session* session, size_t* bytes);
TINFER_API tinfer_status tinfer_session_release_memory(tinfer_session* session);

#ifdef __cplusplus
}
#endif

#endif
