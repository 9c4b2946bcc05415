// The board's cuda_runtime.h in a rehearsal: the toolkit's own, with CUDA 10.0's version and names.
// The twin defines REAL_CUDA_RUNTIME_H before this, and hides the calls that came later after it.
#pragma once

// Thrust now warns of C++11, which was its usual dialect then.
#define THRUST_IGNORE_DEPRECATED_CPP_DIALECT
// The board has CUB only inside Thrust.
#define CUB_WRAPPED_NAMESPACE inside_thrust

// This also serves as cuda_runtime_api.h, which a program may include inside extern "C".
#if defined(__cplusplus) && !defined(__CUDACC__)
extern "C++" {
#include REAL_CUDA_RUNTIME_H
}
#else
#include REAL_CUDA_RUNTIME_H
#endif

// Two members of this struct were dropped in CUDA 11.
struct cudaPointerAttributes_10 {
  enum cudaMemoryType memoryType, type;
  int device;
  void *devicePointer, *hostPointer;
  int isManaged;
};

static __inline__ cudaError_t cudaPointerGetAttributes_10(struct cudaPointerAttributes_10 *old, const void *pointer) {
  struct cudaPointerAttributes now;
  cudaError_t error = cudaPointerGetAttributes(&now, pointer);
  if (error) return error;
  old->type = now.type;
  old->isManaged = now.type == cudaMemoryTypeManaged;
  old->memoryType = old->isManaged ? cudaMemoryTypeDevice : now.type;
  old->device = now.device;
  old->devicePointer = now.devicePointer;
  old->hostPointer = now.hostPointer;
  return error;
}
#define cudaPointerAttributes cudaPointerAttributes_10
#define cudaPointerGetAttributes cudaPointerGetAttributes_10

// These names of intrinsics were dropped in CUDA 12.
#if defined(__CUDACC__) && CUDART_VERSION >= 12000
#define OLD_NAME static __inline__ __device__
OLD_NAME float saturate(float x) { return __saturatef(x); }
OLD_NAME int float_as_int(float x) { return __float_as_int(x); }
OLD_NAME unsigned float_as_uint(float x) { return __float_as_uint(x); }
OLD_NAME float int_as_float(int x) { return __int_as_float(x); }
OLD_NAME float uint_as_float(unsigned x) { return __uint_as_float(x); }
OLD_NAME int float2int(float x) { return __float2int_rz(x); }
OLD_NAME unsigned float2uint(float x) { return __float2uint_rz(x); }
OLD_NAME float int2float(int x) { return __int2float_rn(x); }
OLD_NAME float uint2float(unsigned x) { return __uint2float_rn(x); }
OLD_NAME int mul24(int x, int y) { return __mul24(x, y); }
OLD_NAME unsigned umul24(unsigned x, unsigned y) { return __umul24(x, y); }
OLD_NAME int mulhi(int x, int y) { return __mulhi(x, y); }
OLD_NAME unsigned mulhi(unsigned x, unsigned y) { return __umulhi(x, y); }
OLD_NAME long long mul64hi(long long x, long long y) { return __mul64hi(x, y); }
OLD_NAME unsigned long long mul64hi(unsigned long long x, unsigned long long y) { return __umul64hi(x, y); }
#undef OLD_NAME
#endif

#undef CUDART_VERSION
#define CUDART_VERSION UPMASS_CUDA_VERSION
#ifdef __CUDACC_VER_MAJOR__
#undef __CUDACC_VER_MAJOR__
#undef __CUDACC_VER_MINOR__
#define __CUDACC_VER_MAJOR__ UPMASS_CUDA_MAJOR
#define __CUDACC_VER_MINOR__ UPMASS_CUDA_MINOR
#endif
