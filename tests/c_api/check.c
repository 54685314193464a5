/* Uses the C API from C. The module is that of tests/python/test_c_api.py: it looks up `rows` in {10, 20, 30}, and adds
 * them to a `total` that is state. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "heddle/c_api.h"

#define CHECK(condition)                                                                   \
  if (!(condition)) {                                                                      \
    fprintf(stderr, "line %d: %s\nlast error: %s\n", __LINE__, #condition, heddle_last_error()); \
    exit(1);                                                                               \
  }
#define CHECK_FAILS(call, status, text) CHECK((call) == (status) && strstr(heddle_last_error(), text) != NULL)

static DLTensor vector_of(void* data, uint8_t code, uint8_t bits, int64_t* length) {
  const DLTensor tensor = {data, {kDLCPU, 0}, 1, {code, bits, 1}, length, NULL, 0};
  return tensor;
}

static void check_signature(const HeddleModule* module) {
  HeddleValueInfo info;
  CHECK(heddle_module_input_count(module) == 1 && heddle_module_output_count(module) == 2)
  CHECK(heddle_module_input(module, 0, &info) == HEDDLE_OK)
  CHECK(strcmp(info.name, "ids") == 0 && info.dtype.code == kDLInt && info.dtype.bits == 64)
  CHECK(info.rank == 1 && info.shape[0] == -1)
  CHECK(heddle_module_output(module, 1, &info) == HEDDLE_OK)
  CHECK(strcmp(info.name, "sum") == 0 && info.dtype.code == kDLFloat && info.shape[0] == 1)
  CHECK_FAILS(heddle_module_output(module, 2, &info), HEDDLE_WRONG_CALL, "no output 2")
}

static float run_for_sum(HeddleContext* context) {
  int64_t ids[] = {9, 2, 0};
  int64_t length = 2;
  float rows[2];
  DLTensor ids_tensor = vector_of(ids, kDLInt, 64, &length);
  const DLTensor rows_tensor = vector_of(rows, kDLFloat, 32, &length);
  const HeddleArgument input = {"ids", &ids_tensor};
  const HeddleArgument output = {"rows", &rows_tensor};
  DLManagedTensor* results[2];
  ids_tensor.byte_offset = sizeof(int64_t);
  CHECK(heddle_context_run(context, &input, 1, &output, 1, results) == HEDDLE_OK)
  CHECK(rows[0] == 30 && rows[1] == 10 && results[0] == NULL)
  CHECK(results[1]->dl_tensor.device.device_type == kDLCPU && results[1]->dl_tensor.shape[0] == 1)
  const float sum = *(const float*)results[1]->dl_tensor.data;
  results[1]->deleter(results[1]);
  return sum;
}

static void check_failures(HeddleContext* context) {
  int64_t ids[] = {0, 7, 0};
  int64_t length = 2;
  int64_t stride = 2;
  DLTensor tensor = vector_of(ids, kDLInt, 64, &length);
  const HeddleArgument inputs[] = {{"ids", &tensor}, {"ids", &tensor}, {"ids", NULL}};
  CHECK_FAILS(heddle_context_run(context, inputs, 1, NULL, 0, NULL), HEDDLE_FAILED, "index 7 is out of range")
  CHECK_FAILS(heddle_context_run(context, NULL, 0, NULL, 0, NULL), HEDDLE_FAILED, "is missing")
  CHECK_FAILS(heddle_context_run(context, NULL, 1, NULL, 0, NULL), HEDDLE_WRONG_CALL, "is null")
  CHECK_FAILS(heddle_context_run(context, inputs, 2, NULL, 0, NULL), HEDDLE_WRONG_CALL, "given twice")
  CHECK_FAILS(heddle_context_run(context, inputs + 2, 1, NULL, 0, NULL), HEDDLE_WRONG_CALL, "\"ids\": it is null")
  CHECK_FAILS(heddle_context_run(NULL, inputs, 1, NULL, 0, NULL), HEDDLE_WRONG_CALL, "context is null")
  CHECK_FAILS(heddle_context_run_in_stream(context, inputs, 1, NULL, 0, NULL, NULL), HEDDLE_FAILED, "no streams")
  tensor.device.device_type = kDLCUDA;
  CHECK_FAILS(heddle_context_run(context, inputs, 1, NULL, 0, NULL), HEDDLE_FAILED, "is on \"cuda:0\"")
  tensor.strides = &stride;
  CHECK_FAILS(heddle_context_run(context, inputs, 1, NULL, 0, NULL), HEDDLE_WRONG_CALL, "not contiguous")
  tensor.dtype.code = kDLComplex;
  CHECK_FAILS(heddle_context_run(context, inputs, 1, NULL, 0, NULL), HEDDLE_WRONG_CALL, "element type")
}

int main(int argc, char** argv) {
  HeddleModule* module = NULL;
  HeddleContext* context = NULL;
  CHECK(argc == 2)
  CHECK_FAILS(heddle_module_load("/proc/self/exe", &module), HEDDLE_FAILED, "not a Heddle module")
  CHECK_FAILS(heddle_module_load(NULL, &module), HEDDLE_WRONG_CALL, "path is null")
  CHECK(heddle_module_load(argv[1], &module) == HEDDLE_OK)
  check_signature(module);
  CHECK_FAILS(heddle_context_create(module, "cuda:0", 0, &context), HEDDLE_MISSING_DEVICE, "no device")
  CHECK(heddle_context_create(module, NULL, 1, &context) == HEDDLE_OK)
  heddle_module_free(module);

  CHECK(strcmp(heddle_context_device(context), "cpu") == 0)
  CHECK(run_for_sum(context) == 40)
  check_failures(context);
  CHECK(run_for_sum(context) == 80)
  CHECK(heddle_context_wait(context) == HEDDLE_OK && heddle_context_reset(context) == HEDDLE_OK)
  CHECK(run_for_sum(context) == 40)
  heddle_context_free(context);
  heddle_context_free(NULL);
  return 0;
}
