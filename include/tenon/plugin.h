#pragma once

/* C: arrays, attributes, and custom operators. A plugin needs this header alone, and links to nothing.
 * docs/custom-operators.md describes it. Numbers and layouts here never change. */

/* NOLINTBEGIN(modernize-*, readability-identifier-naming) */

#include <stddef.h>
#include <stdint.h>

#include "tenon/export.h"

#ifdef __cplusplus
extern "C" {
#endif

/** A bool takes one byte, and so does each element of the types after it. */
typedef int32_t tenon_dtype;
enum {
  TENON_FP32,
  TENON_FP16,
  TENON_BF16,
  TENON_FP64,
  TENON_INT8,
  TENON_INT16,
  TENON_INT32,
  TENON_INT64,
  TENON_UINT8,
  TENON_UINT16,
  TENON_UINT32,
  TENON_UINT64,
  TENON_BOOL,
  TENON_FP8E4M3FN,
  TENON_FP8E4M3FNUZ,
  TENON_FP8E5M2,
  TENON_FP8E5M2FNUZ,
  TENON_FP8E8M0,
  TENON_FP4E2M1,
  TENON_INT4,
  TENON_UINT4,
  TENON_INT2,
  TENON_UINT2
};

typedef int32_t tenon_memory;
enum { TENON_HOST, TENON_CUDA };

/** A dense, row-major array. It owns nothing. */
typedef struct tenon_array {
  const char* name; /**< Of an input, an output or a weight. */
  tenon_dtype type;
  size_t rank;
  const int64_t* shape;
  void* data;
  tenon_memory memory;
} tenon_array;

typedef int32_t tenon_attribute_kind;
enum { TENON_INT, TENON_FLOAT, TENON_STRING, TENON_INTS, TENON_FLOATS, TENON_STRINGS };

/** Only the members for its kind count. */
typedef struct tenon_attribute {
  const char* name;
  tenon_attribute_kind kind;
  int64_t integer;
  double real;
  const char* string;
  size_t count; /**< Of a list. */
  const int64_t* integers;
  const double* reals;
  const char* const* strings;
} tenon_attribute;

/** What an operator's functions are given. Tenon makes it, and may add members at its end. */
typedef struct tenon_call {
  void* user;
  const tenon_attribute* attributes; /**< In the order in which the operator lists them. */
  size_t input_count;
  const tenon_array* inputs;
  size_t output_count;
  const tenon_array* outputs;
} tenon_call;

typedef int32_t tenon_arithmetic;
enum { TENON_ADD, TENON_SUBTRACT, TENON_MULTIPLY, TENON_DIVIDE, TENON_MIN, TENON_MAX };

/** What a shape rule is given, and fills in. Tenon makes it, and may add members at its end.
 *
 * A dynamic size is a negative token. The rule may copy it, or pass it to `combine`, but not compute with it.
 */
typedef struct tenon_inference tenon_inference;
struct tenon_inference {
  tenon_call call; /**< With no data, and no outputs. */
  void (*add_output)(tenon_inference* self, tenon_dtype type, size_t rank, const int64_t* shape);
  /** Takes and gives numbers and tokens alike. Division rounds down. */
  int64_t (*combine)(tenon_inference* self, int64_t a, tenon_arithmetic how, int64_t b);
  /** How many threads run the CUDA source. Without it, there is one for each element of the first output. */
  void (*set_threads)(tenon_inference* self, int64_t threads, int32_t per_block);
};

/** As tenon::CustomOperator. Its functions return null, or a lasting text that says why they refuse the
 * inputs. */
typedef struct tenon_operator {
  size_t struct_size; /**< sizeof(tenon_operator), so that later versions can add members. */
  const char* name;
  int64_t version; /**< 0 stands for 1. */
  size_t attribute_count;
  const tenon_attribute* attributes;
  const char* (*infer)(tenon_inference* inference);
  const char* (*reference)(const tenon_call* call);
  const char* (*on_cpu)(const tenon_call* call); /**< May be null. */
  const char* cuda_source;                       /**< May be null. */
  void* user;
} tenon_operator;

/** A plugin defines this. It gives the operator at a position, and null past the last. */
TENON_PLUGIN_API const tenon_operator* tenon_plugin_operator(size_t position);

#ifdef __cplusplus
}
#endif

/* NOLINTEND(modernize-*, readability-identifier-naming) */
