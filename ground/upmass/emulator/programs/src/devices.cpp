// The one device, which reports the board's figures.
#include <cstring>
#include <map>

#include "emulator.h"

using namespace upmass;

namespace {

unsigned device_flags;
cudaFuncCache cache_choice;
auto &limits = *new std::map<cudaLimit, size_t>{
    {cudaLimitStackSize, 1024}, {cudaLimitPrintfFifoSize, 1 << 20}, {cudaLimitMallocHeapSize, 8 << 20}};

void check_device(int device) {
  if (device) refuse(cudaErrorInvalidDevice);
}

int attribute(int number) {
  static auto &known = *new std::map<int, int>;
  if (known.empty()) {
    Numbers pairs = ask({"attributes"});
    for (size_t at = 0; at < pairs.size(); at += 2) known[pairs[at]] = pairs[at + 1];
  }
  if (!known.count(number)) unsupported("device attribute " + std::to_string(number));
  return known[number];
}

size_t &limit(cudaLimit which) {
  if (!limits.count(which)) unsupported("device limit " + std::to_string(which));
  return limits[which];
}

// The attributes of a size's axes have consecutive numbers.
template <size_t count>
void read_axes(int (&axes)[count], cudaDeviceAttr first) {
  for (size_t axis = 0; axis < count; axis++) axes[axis] = attribute(first + axis);
}

// Fields stay zero for features that the board lacks, and for limits of textures that are not published.
void describe(cudaDeviceProp &p) {
  p = {};
  strcpy(p.name, "NVIDIA " BOARD_NAME);
  p.totalGlobalMem = ask({"memory_info"})[1];
  read_axes(p.maxThreadsDim, cudaDevAttrMaxBlockDimX);
  read_axes(p.maxGridSize, cudaDevAttrMaxGridDimX);
  read_axes(p.maxTexture2D, cudaDevAttrMaxTexture2DWidth);
  read_axes(p.maxTexture3D, cudaDevAttrMaxTexture3DWidth);
  read_axes(p.maxTexture1DLayered, cudaDevAttrMaxTexture1DLayeredWidth);
  read_axes(p.maxTexture2DLayered, cudaDevAttrMaxTexture2DLayeredWidth);
#define READ(field, name) p.field = attribute(cudaDevAttr##name)
  READ(major, ComputeCapabilityMajor);
  READ(minor, ComputeCapabilityMinor);
  READ(multiProcessorCount, MultiProcessorCount);
  READ(warpSize, WarpSize);
  READ(maxThreadsPerBlock, MaxThreadsPerBlock);
  READ(maxThreadsPerMultiProcessor, MaxThreadsPerMultiProcessor);
  READ(regsPerBlock, MaxRegistersPerBlock);
  READ(regsPerMultiprocessor, MaxRegistersPerMultiprocessor);
  READ(sharedMemPerBlock, MaxSharedMemoryPerBlock);
  READ(sharedMemPerBlockOptin, MaxSharedMemoryPerBlockOptin);
  READ(sharedMemPerMultiprocessor, MaxSharedMemoryPerMultiprocessor);
  READ(totalConstMem, TotalConstantMemory);
  READ(memPitch, MaxPitch);
  READ(clockRate, ClockRate);
  READ(memoryClockRate, MemoryClockRate);
  READ(memoryBusWidth, GlobalMemoryBusWidth);
  READ(l2CacheSize, L2CacheSize);
  READ(globalL1CacheSupported, GlobalL1CacheSupported);
  READ(localL1CacheSupported, LocalL1CacheSupported);
  READ(maxTexture1D, MaxTexture1DWidth);
  READ(textureAlignment, TextureAlignment);
  READ(texturePitchAlignment, TexturePitchAlignment);
  READ(surfaceAlignment, SurfaceAlignment);
  READ(deviceOverlap, GpuOverlap);
  READ(asyncEngineCount, AsyncEngineCount);
  READ(concurrentKernels, ConcurrentKernels);
  READ(streamPrioritiesSupported, StreamPrioritiesSupported);
  READ(kernelExecTimeoutEnabled, KernelExecTimeout);
  READ(integrated, Integrated);
  READ(canMapHostMemory, CanMapHostMemory);
  READ(unifiedAddressing, UnifiedAddressing);
  READ(managedMemory, ManagedMemory);
  READ(singleToDoublePrecisionPerfRatio, SingleToDoublePrecisionPerfRatio);
}

cudaError_t reset(const char *name) {
  clear_errors();
  return call(name, [] {
    synchronise();
    free_everything();
    unload_modules();
    forget_streams_and_events();
  });
}

}  // namespace

cudaError_t cudaDriverGetVersion(int *version) { return *version = BOARD_CUDA_VERSION, cudaSuccess; }

cudaError_t cudaRuntimeGetVersion(int *version) { return *version = BOARD_CUDA_VERSION, cudaSuccess; }

cudaError_t cudaGetDeviceCount(int *count) { return *count = 1, cudaSuccess; }

cudaError_t cudaGetDevice(int *device) { return *device = 0, cudaSuccess; }

cudaError_t cudaChooseDevice(int *device, const cudaDeviceProp *) { return cudaGetDevice(device); }

cudaError_t cudaSetDevice(int device) { return CALL(check_device(device)); }

cudaError_t cudaGetDeviceProperties(cudaDeviceProp *properties, int device) {
  return CALL(check_device(device); describe(*properties));
}

cudaError_t cudaDeviceGetAttribute(int *value, cudaDeviceAttr which, int device) {
  return CALL(check_device(device); *value = attribute(which));
}

cudaError_t cudaDeviceCanAccessPeer(int *can, int device, int peer) {
  return CALL(check_device(device); check_device(peer); *can = 0);
}

cudaError_t cudaSetDeviceFlags(unsigned flags) { return CALL(device_flags = flags); }

cudaError_t cudaGetDeviceFlags(unsigned *flags) { return CALL(*flags = device_flags | cudaDeviceMapHost); }

cudaError_t cudaDeviceSetCacheConfig(cudaFuncCache choice) { return CALL(cache_choice = choice); }

cudaError_t cudaDeviceGetCacheConfig(cudaFuncCache *choice) { return CALL(*choice = cache_choice); }

// Maxwell's banks have one size, whatever is asked for.
cudaError_t cudaDeviceSetSharedMemConfig(cudaSharedMemConfig) { return cudaSuccess; }

cudaError_t cudaDeviceGetSharedMemConfig(cudaSharedMemConfig *banks) {
  return CALL(*banks = cudaSharedMemBankSizeFourByte);
}

cudaError_t cudaDeviceSetLimit(cudaLimit which, size_t value) { return CALL(limit(which) = value); }

cudaError_t cudaDeviceGetLimit(size_t *value, cudaLimit which) { return CALL(*value = limit(which)); }

cudaError_t cudaDeviceReset() { return reset(__func__); }

cudaError_t cudaThreadExit() { return reset(__func__); }

// With no profiler attached, these do nothing on a GPU either.
extern "C" cudaError_t cudaProfilerStart() { return cudaSuccess; }

extern "C" cudaError_t cudaProfilerStop() { return cudaSuccess; }
