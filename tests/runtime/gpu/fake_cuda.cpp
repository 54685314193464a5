// A stand-in for libcuda. The real header gives each function its symbol, and checks its signature.
#include <cuda.h>

#include <algorithm>
#include <bit>
#include <cstdio>

#include "fake_machine.h"

#undef cuEventElapsedTime  // Drivers have it under both names.

using fake::Machine;
using fake::untyped;

#define ANYWHERE(...) \
  static_cast<CUresult>(fake::call(__func__, [&]([[maybe_unused]] Machine& m) { return __VA_ARGS__; }))
#define ON_CARD(...) \
  static_cast<CUresult>(fake::call_on_card(__func__, [&](Machine& m) { return __VA_ARGS__; }))

namespace {

thread_local std::vector<int> cards_pushed_over;

void* pointer(CUdeviceptr address) { return std::bit_cast<void*>(address); }

int put(auto* result, auto value) {
  *result = value;
  return 0;
}

int capability(const Machine& machine, CUdevice device) {
  return std::stoi(machine.cards.at(device).substr(3));
}

}  // namespace

extern "C" {

CUresult cuInit(unsigned flags) {
  return ANYWHERE(flags != 0        ? CUDA_ERROR_INVALID_VALUE
                  : m.cards.empty() ? CUDA_ERROR_NO_DEVICE
                                    : CUDA_SUCCESS);
}

CUresult cuGetErrorName(CUresult error, const char** name) {
  return ANYWHERE(
      put(name, error == CUDA_ERROR_OUT_OF_MEMORY ? "CUDA_ERROR_OUT_OF_MEMORY" : "CUDA_ERROR_OTHER"));
}
CUresult cuGetErrorString(CUresult /*error*/, const char** text) { return ANYWHERE(put(text, "in words")); }

CUresult cuDeviceGetCount(int* count) { return ANYWHERE(put(count, m.cards.size())); }
CUresult cuDeviceGet(CUdevice* device, int ordinal) { return ANYWHERE(put(device, ordinal)); }
CUresult cuDeviceGetName(char* name, int length, CUdevice device) {
  return ANYWHERE(std::snprintf(name, length, "Card %d", device) < length ? 0 : fake::invalid_value);
}
CUresult cuDeviceTotalMem(size_t* bytes, CUdevice /*device*/) {
  return ANYWHERE(put(bytes, size_t{8} << 30));
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)
    return ANYWHERE(put(value, capability(m, device) / 10));
  if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)
    return ANYWHERE(put(value, capability(m, device) % 10));
  return CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  *context = std::bit_cast<CUcontext>(intptr_t{device} + 1);
  return ANYWHERE(put(&m.context_references, m.context_references + 1));
}
CUresult cuDevicePrimaryCtxRelease(CUdevice /*device*/) {
  return ANYWHERE(put(&m.context_references, m.context_references - 1));
}

CUresult cuCtxPushCurrent(CUcontext context) {
  const CUresult status = ANYWHERE(0);
  if (status != CUDA_SUCCESS) return status;
  cards_pushed_over.push_back(fake::current_card());
  fake::current_card() = static_cast<int>(std::bit_cast<intptr_t>(context) - 1);
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* /*context*/) {
  fake::current_card() = cards_pushed_over.at(cards_pushed_over.size() - 1);
  cards_pushed_over.pop_back();
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr* memory, size_t bytes) {
  void* allocated = nullptr;
  const CUresult status = ON_CARD(m.allocate(&allocated, bytes));
  *memory = std::bit_cast<CUdeviceptr>(allocated);
  return status;
}
CUresult cuMemFree(CUdeviceptr memory) { return ON_CARD(m.free(pointer(memory))); }
CUresult cuMemHostAlloc(void** memory, size_t bytes, unsigned flags) {
  return ON_CARD(flags == 0 ? m.allocate(memory, bytes) : fake::invalid_value);
}
CUresult cuMemFreeHost(void* memory) { return ON_CARD(m.free(memory)); }
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  return ON_CARD(m.copy_in(pointer(to), from, bytes, stream));
}
CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return ON_CARD(m.copy_out(to, pointer(from), bytes, stream));
}
CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return ON_CARD(m.copy_out(pointer(to), pointer(from), bytes, stream));
}
CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) {
  return ON_CARD(m.fill(pointer(to), value, bytes, stream));
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return ON_CARD(m.load(untyped(module), image));
}
CUresult cuModuleUnload(CUmodule module) { return ON_CARD(m.unload(module)); }
CUresult cuModuleGetFunction(CUfunction* kernel, CUmodule module, const char* name) {
  return ON_CARD(m.find_kernel(untyped(kernel), module, name));
}

CUresult cuFuncSetAttribute(CUfunction kernel, CUfunction_attribute attribute, int value) {
  if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) return CUDA_ERROR_INVALID_VALUE;
  return ON_CARD(put(&m.shared_bytes_allowed[kernel], value));
}

CUresult cuLaunchKernel(CUfunction kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void** params, void** extra) {
  const auto& opted_in = fake::machine().shared_bytes_allowed;
  const unsigned allowed = opted_in.contains(kernel) ? opted_in.at(kernel) : 0;
  if (grid_y * grid_z * block_y * block_z != 1 || shared_bytes > std::max(48U << 10, allowed) ||
      params != nullptr || extra[0] != CU_LAUNCH_PARAM_BUFFER_POINTER ||
      extra[2] != CU_LAUNCH_PARAM_BUFFER_SIZE || extra[4] != CU_LAUNCH_PARAM_END) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  return ON_CARD(
      m.launch(kernel, grid_x, block_x, shared_bytes, stream, extra[1], *static_cast<size_t*>(extra[3])));
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  return ON_CARD(mode == CU_STREAM_CAPTURE_MODE_THREAD_LOCAL ? m.begin_capture(stream) : fake::invalid_value);
}
CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  return ON_CARD(m.end_capture(stream, untyped(graph)));
}
CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph, unsigned long long flags) {
  return ON_CARD(flags == 0 ? m.instantiate(untyped(executable), graph) : fake::invalid_value);
}
CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  return ON_CARD(m.launch_graph(executable, stream));
}
CUresult cuGraphDestroy(CUgraph graph) { return ON_CARD(m.destroy_graph(graph)); }
CUresult cuGraphExecDestroy(CUgraphExec executable) { return ON_CARD(m.destroy_graph(executable)); }

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  return ON_CARD(flags == CU_STREAM_NON_BLOCKING ? m.create_stream(untyped(stream)) : fake::invalid_value);
}
CUresult cuStreamDestroy(CUstream stream) { return ON_CARD(m.destroy_stream(stream)); }
CUresult cuStreamSynchronize(CUstream stream) { return ON_CARD(m.synchronize(stream)); }
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  return ON_CARD(flags == 0 ? m.wait(stream, event) : fake::invalid_value);
}
CUresult cuStreamAddCallback(CUstream stream, CUstreamCallback callback, void* data, unsigned flags) {
  const auto call_back = [=] { callback(stream, CUDA_SUCCESS, data); };
  return ON_CARD(flags == 0 ? m.add_callback(stream, call_back) : fake::invalid_value);
}

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  return ON_CARD(flags == CU_EVENT_DEFAULT ? m.create_event(untyped(event)) : fake::invalid_value);
}
CUresult cuEventDestroy(CUevent event) { return ON_CARD(m.destroy_event(event)); }
CUresult cuEventRecord(CUevent event, CUstream stream) { return ON_CARD(m.record(event, stream)); }
CUresult cuEventElapsedTime(float* milliseconds, CUevent from, CUevent to) {
  return ON_CARD(m.elapsed(milliseconds, from, to));
}

}  // extern "C"
