// Kernels among host code, as people write them. A brace { in a comment means nothing.
#include <assert.h>
#include <cooperative_groups.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>
#include <cufft.h>
#include <float.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>

#include <iostream>
#include <limits>
#include <vector>

#include "helper_cuda.h"
#include "util/tile.cuh"

namespace cg = cooperative_groups;
using namespace std; using namespace cv;
using std::cout;

typedef unsigned long long uint64_t;
static vector<float> data;
cudaStream_t stream;
const int OFFSET = 3, UNUSED = 4;
const char *usage = "a } in a string";
enum Mode { PLAIN, NEGATED };
constexpr int square(int x) { return x * x; }

__constant__ int primes[4] = {2, 3, 5, 7};
namespace filter {
static __constant__ float taps[3];

__global__ void convolve(const float *__restrict__ in, float *__restrict__ out, size_t count) {
    register size_t i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i + 2 < count) out[i] = taps[0] * in[i] + taps[1] * in[i + 1] + taps[2] * in[i + 2] + primes[i % 4];
}
}  // namespace filter

#if 0
it's unfinished {
#endif

#ifdef WIDE
static void report(long value) {
#else
static void report(int value) {
#endif
    cout << value << endl;
}

template <typename T, int THREADS>
__global__ void __launch_bounds__(THREADS) total(const T *data, T *sum) {
    __shared__ T parts[THREADS / TILE];
    cg::thread_block block = cg::this_thread_block();
    cg::thread_block_tile<TILE> warp = cg::tiled_partition<TILE>(block);
    T value = data[block.thread_rank()] * Weight<T>::value;
    for (int step = TILE / 2; step; step /= 2) value += warp.shfl_down(value, step);
    if (warp.thread_rank() == 0) parts[threadIdx.x / TILE] = value;
    block.sync();
    if (threadIdx.x < THREADS / TILE) atomicAdd(sum, parts[threadIdx.x]);
}

template <typename T> void total(const vector<T> &values, T *sum) { total<T, 64><<<1, 64>>>(values.data(), sum); }
template void total<int>(const vector<int> &, int *);

extern "C" {
__global__ void reverse(uint16_t *values) {
    extern __shared__ uint16_t sub[];
    sub[threadIdx.x] = values[threadIdx.x];
    __syncthreads();
    values[threadIdx.x] = sub[blockDim.x - 1 - threadIdx.x] - OFFSET;  // the reversal
}
}

// CUDA has a function of this name too.
__global__ void norm(float4 *quads, const uchar4 *bytes, half *halves, Pixel *pixels, bool flag, signed char small,
                     Mode mode, cufftComplex z) {
    assert(flag);
    quads[0] = quads[0] + make_float4(bytes[0].w, small * square(2), mode == NEGATED ? -z.y : z.y, pixels[1].doubled());
    quads[1].x = std::min(numeric_limits<float>::max(), FLT_MAX) / INFINITY + std::sqrt(z.x) + (float)M_PI;
    halves[1] = __float2half(__half2float(halves[0]) + 0.5f);
    printf("small is %d\n", small);
}

#define FILL(name, value) \
    __global__ void fill_##name(int *x) { x[threadIdx.x] = value; }
FILL(sevens, 7)

__global__ void needs_curand(curandState *states) { curand_init(1, 0, 0, states); }

int main(int argc, char **argv) {
    check(cudaMalloc(&data, 4));
    reverse<<<1, 64, 128, stream>>>(nullptr);
    checkCudaErrors(cudaDeviceSynchronize());
    report(1'000);
}
