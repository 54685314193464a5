// A stand-in for libamdhip64. The real header checks each signature, and lays out the device's properties.
#include <hip/hip_runtime_api.h>

#include <cstdio>

#include "fake_machine.h"

using fake::Machine;
using fake::untyped;

#define ANYWHERE(...) \
  static_cast<hipError_t>(fake::call(__func__, [&]([[maybe_unused]] Machine& m) { return __VA_ARGS__; }))
#define ON_CARD(...) \
  static_cast<hipError_t>(fake::call_on_card(__func__, [&](Machine& m) { return __VA_ARGS__; }))

#if HIP_VERSION_MAJOR >= 6
#include <hip/hip_deprecated.h>
#undef hipGetDeviceProperties
using Properties = hipDeviceProp_tR0000;
#else
using Properties = hipDeviceProp_t;
#endif

#if HIP_VERSION_MAJOR >= 7
using HostSource = const void*;
#else
using HostSource = void*;
#endif

namespace {

int put(auto* result, auto value) {
  *result = value;
  return 0;
}

}  // namespace

extern "C" {

hipError_t hipInit(unsigned flags) { return ANYWHERE(flags == 0 ? 0 : fake::invalid_value); }
const char* hipGetErrorName(hipError_t error) {
  return error == hipErrorOutOfMemory ? "hipErrorOutOfMemory" : "hipErrorOther";
}

hipError_t hipGetDeviceCount(int* count) {
  return ANYWHERE(m.cards.empty() ? fake::no_device : put(count, m.cards.size()));
}
hipError_t hipDeviceGet(hipDevice_t* device, int ordinal) { return ANYWHERE(put(device, ordinal)); }
hipError_t hipDeviceGetName(char* name, int length, hipDevice_t device) {
  return ANYWHERE(std::snprintf(name, length, "Card %d", device) < length ? 0 : fake::invalid_value);
}
hipError_t hipDeviceTotalMem(size_t* bytes, hipDevice_t /*device*/) {
  return ANYWHERE(put(bytes, size_t{8} << 30));
}

hipError_t hipGetDeviceProperties(Properties* properties, int ordinal) {
  *properties = {};
  std::snprintf(properties->gcnArchName, sizeof(properties->gcnArchName), "%s:sramecc+:xnack-",
                fake::machine().cards.at(ordinal).c_str());
  return ANYWHERE(0);
}

hipError_t hipGetDevice(int* ordinal) { return ANYWHERE(put(ordinal, fake::current_card())); }
hipError_t hipSetDevice(int ordinal) { return ANYWHERE(put(&fake::current_card(), ordinal)); }

hipError_t hipMalloc(void** memory, size_t bytes) { return ON_CARD(m.allocate(memory, bytes)); }
hipError_t hipFree(void* memory) { return ON_CARD(m.free(memory)); }
hipError_t hipHostMalloc(void** memory, size_t bytes, unsigned flags) {
  return ON_CARD(flags == hipHostMallocDefault ? m.allocate(memory, bytes) : fake::invalid_value);
}
hipError_t hipHostFree(void* memory) { return ON_CARD(m.free(memory)); }
hipError_t hipMemcpyHtoDAsync(hipDeviceptr_t to, HostSource from, size_t bytes, hipStream_t stream) {
  return ON_CARD(m.copy_in(to, from, bytes, stream));
}
hipError_t hipMemcpyDtoHAsync(void* to, hipDeviceptr_t from, size_t bytes, hipStream_t stream) {
  return ON_CARD(m.copy_out(to, from, bytes, stream));
}
hipError_t hipMemcpyDtoDAsync(hipDeviceptr_t to, hipDeviceptr_t from, size_t bytes, hipStream_t stream) {
  return ON_CARD(m.copy_out(to, from, bytes, stream));
}
hipError_t hipMemsetD8Async(hipDeviceptr_t to, unsigned char value, size_t bytes, hipStream_t stream) {
  return ON_CARD(m.fill(to, value, bytes, stream));
}

hipError_t hipModuleLoadData(hipModule_t* module, const void* image) {
  return ON_CARD(m.load(untyped(module), image));
}
hipError_t hipModuleUnload(hipModule_t module) { return ON_CARD(m.unload(module)); }
hipError_t hipModuleGetFunction(hipFunction_t* kernel, hipModule_t module, const char* name) {
  return ON_CARD(m.find_kernel(untyped(kernel), module, name));
}

hipError_t hipModuleLaunchKernel(hipFunction_t kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                                 unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                                 hipStream_t stream, void** params, void** extra) {
  if (grid_y * grid_z * block_y * block_z != 1 || shared_bytes > 64 << 10 || params != nullptr ||
      extra[0] != HIP_LAUNCH_PARAM_BUFFER_POINTER || extra[2] != HIP_LAUNCH_PARAM_BUFFER_SIZE ||
      extra[4] != HIP_LAUNCH_PARAM_END) {
    return hipErrorInvalidValue;
  }
  return ON_CARD(
      m.launch(kernel, grid_x, block_x, shared_bytes, stream, extra[1], *static_cast<size_t*>(extra[3])));
}

hipError_t hipStreamBeginCapture(hipStream_t stream, hipStreamCaptureMode mode) {
  return ON_CARD(mode == hipStreamCaptureModeThreadLocal ? m.begin_capture(stream) : fake::invalid_value);
}
hipError_t hipStreamEndCapture(hipStream_t stream, hipGraph_t* graph) {
  return ON_CARD(m.end_capture(stream, untyped(graph)));
}
hipError_t hipGraphInstantiateWithFlags(hipGraphExec_t* executable, hipGraph_t graph,
                                        unsigned long long flags) {
  return ON_CARD(flags == 0 ? m.instantiate(untyped(executable), graph) : fake::invalid_value);
}
hipError_t hipGraphLaunch(hipGraphExec_t executable, hipStream_t stream) {
  return ON_CARD(m.launch_graph(executable, stream));
}
hipError_t hipGraphDestroy(hipGraph_t graph) { return ON_CARD(m.destroy_graph(graph)); }
hipError_t hipGraphExecDestroy(hipGraphExec_t executable) { return ON_CARD(m.destroy_graph(executable)); }

hipError_t hipStreamCreateWithFlags(hipStream_t* stream, unsigned flags) {
  return ON_CARD(flags == hipStreamNonBlocking ? m.create_stream(untyped(stream)) : fake::invalid_value);
}
hipError_t hipStreamDestroy(hipStream_t stream) { return ON_CARD(m.destroy_stream(stream)); }
hipError_t hipStreamSynchronize(hipStream_t stream) { return ON_CARD(m.synchronize(stream)); }
hipError_t hipStreamWaitEvent(hipStream_t stream, hipEvent_t event, unsigned flags) {
  return ON_CARD(flags == 0 ? m.wait(stream, event) : fake::invalid_value);
}
hipError_t hipStreamAddCallback(hipStream_t stream, hipStreamCallback_t callback, void* data,
                                unsigned flags) {
  const auto call_back = [=] { callback(stream, hipSuccess, data); };
  return ON_CARD(flags == 0 ? m.add_callback(stream, call_back) : fake::invalid_value);
}

hipError_t hipEventCreateWithFlags(hipEvent_t* event, unsigned flags) {
  return ON_CARD(flags == hipEventDefault ? m.create_event(untyped(event)) : fake::invalid_value);
}
hipError_t hipEventDestroy(hipEvent_t event) { return ON_CARD(m.destroy_event(event)); }
hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream) { return ON_CARD(m.record(event, stream)); }
hipError_t hipEventElapsedTime(float* milliseconds, hipEvent_t from, hipEvent_t to) {
  return ON_CARD(m.elapsed(milliseconds, from, to));
}

}  // extern "C"
