#ifndef HEDDLE_C_API_H
#define HEDDLE_C_API_H

/* Loading and running compiled modules from C, or from any language that can call it. Link `Heddle::c`.
 *
 * No function throws. One that can fail returns a status, and then leaves its results unset. Any thread may
 * call any function; callers that share a context take turns. */

#include <dlpack/dlpack.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(modernize-use-using) */

/* The numbers are those of the commands' exit status. */
typedef enum HeddleStatus {
  HEDDLE_OK = 0,
  HEDDLE_FAILED = 1,
  HEDDLE_WRONG_CALL = 2, /* A null pointer, an index out of range, or a tensor that Heddle cannot view. */
  HEDDLE_MISSING_DEVICE = 3
} HeddleStatus;

typedef struct HeddleModule HeddleModule;
typedef struct HeddleContext HeddleContext;

/* An input or output. Its pointers are valid until the module is freed. */
typedef struct HeddleValueInfo {
  const char* name;
  DLDataType dtype;
  int32_t rank;
  const int64_t* shape; /* -1 for a dimension that varies from run to run. */
} HeddleValueInfo;

/* A dense row-major tensor, on the host or on the context's device, under the name that the model gives it.
 */
typedef struct HeddleArgument {
  const char* name;
  const DLTensor* tensor;
} HeddleArgument;

/* NOLINTEND(modernize-use-using) */

/* The message of this thread's last failure. It is valid until the next one. */
const char* heddle_last_error(void);

/* A module holds native code, so trust it no more than you would a shared library. */
HeddleStatus heddle_module_load(const char* path, HeddleModule** module);
/* Its contexts stay usable. Null is allowed. */
void heddle_module_free(HeddleModule* module);

/* State is in neither list. Null has no inputs or outputs. */
size_t heddle_module_input_count(const HeddleModule* module);
size_t heddle_module_output_count(const HeddleModule* module);
HeddleStatus heddle_module_input(const HeddleModule* module, size_t index, HeddleValueInfo* info);
HeddleStatus heddle_module_output(const HeddleModule* module, size_t index, HeddleValueInfo* info);

/* `device` is "auto", "cpu", "cuda:1" or "rocm:1", and null is "auto". With 0 threads, there is one for each
 * CPU. */
HeddleStatus heddle_context_create(const HeddleModule* module, const char* device, int threads,
                                   HeddleContext** context);
/* Null is allowed. */
void heddle_context_free(HeddleContext* context);
/* Where it runs: "cpu", "cuda:0" or "rocm:1". It is valid until the context is freed. */
const char* heddle_context_device(const HeddleContext* context);

/* Runs once. The outputs that are given are written in place. `results` may be null; otherwise it has an
 * entry for each of the module's outputs, in order. Those that were given get null, and each of the others a
 * new tensor on the host, to be freed by its deleter. An input that is state may be given, to replace what
 * the context holds. */
HeddleStatus heddle_context_run(HeddleContext* context, const HeddleArgument* inputs, size_t input_count,
                                const HeddleArgument* outputs, size_t output_count,
                                DLManagedTensor** results);
/* The same, in order with the work in a cudaStream_t or hipStream_t. If every tensor is on the device, and
 * the model checks no index, this may return while the work is only queued. */
HeddleStatus heddle_context_run_in_stream(HeddleContext* context, const HeddleArgument* inputs,
                                          size_t input_count, const HeddleArgument* outputs,
                                          size_t output_count, DLManagedTensor** results, void* stream);
/* Waits for what such runs left queued, and fails if any of it did. */
HeddleStatus heddle_context_wait(HeddleContext* context);
/* Returns the state to how it started. */
HeddleStatus heddle_context_reset(HeddleContext* context);

#ifdef __cplusplus
}
#endif

#endif
