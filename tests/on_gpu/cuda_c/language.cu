// What nvcc accepts, and NVRTC by itself does not.
#include <limits.h>
#include <math.h>

#define SWAPPED(v) (float2){(v).y, \
                            (v).x}
struct Range { int low, high; };
union Word { unsigned whole; unsigned char part[4]; };
__constant__ float ends[2] = {-INFINITY, HUGE_VALF};

__device__ Range operator+(Range) { return (struct Range){.low = 3, .high = 4}; }

__global__ void literals(float *out, int one) {
    float2 pair = SWAPPED(((float2){1, 2}));
    Word word = {.whole = 0x0500u * one};
    if (one) { out[0] = pair.x; }
    out[1] = word.part[1], out[2] = (+Range{}).high, out[3] = (int[]){7, 8}[one];
}

__global__ void classify(const float *x, int *out) {
    float value = x[threadIdx.x];
    out[threadIdx.x] = fpclassify(value) + 10 * isless(ends[0], value) + 100 * isunordered(value, 1.f) + 1000 * isnan(value + NAN);
}

#ifdef __CHAR_UNSIGNED__
__global__ void widen(const char *bytes, int *out) { out[0] = bytes[0], out[1] = CHAR_MIN, out[2] = CHAR_MAX; }
#endif

__constant__ const int limits[2] = {1, 2};
__global__ void lower(int *out) { *out = limits[*out]; }
__global__ void upper(int *out) { *out = limits[*out + 1]; }

namespace {
__global__ void fill(int *out) { *out = 1; }
__global__ void fill(float *out) { *out = 2; }
__global__ void fill(float *out, Range range) { *out = range.high; }
}
