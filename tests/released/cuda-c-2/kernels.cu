#include <cuda_fp16.h>

__device__ int total;

__global__ void count(char letter) { total += letter; }

__global__ void report(const char *bytes, half gain, int *out) {
    out[0] = bytes[0], out[1] = total, out[2] = (float)gain;
}

__global__ void clear(int *out) { *out = 0; }
