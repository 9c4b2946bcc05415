#include <cooperative_groups.h>

#include "check.h"

namespace cg = cooperative_groups;

__global__ void __launch_bounds__(256) sum(const int *x, int count, int *total) {
  extern __shared__ int partial[];
  auto warp = cg::tiled_partition<32>(cg::this_thread_block());
  int value = 0;
  for (int at = blockIdx.x * blockDim.x + threadIdx.x; at < count; at += gridDim.x * blockDim.x) value += x[at];
  for (int step = 16; step; step /= 2) value += warp.shfl_down(value, step);
  if (!warp.thread_rank()) partial[threadIdx.x / 32] = value;
  __syncthreads();
  if (threadIdx.x < blockDim.x / 32) atomicAdd(total, partial[threadIdx.x]);
}

int main() {
  std::vector<int> values(10000);
  for (int at = 0; at < 10000; at++) values[at] = at % 97;
  int *total = upload<int>({0}), blocks, threads;
  OK(cudaOccupancyMaxPotentialBlockSize(&blocks, &threads, sum));
  sum<<<5, threads, threads / 32 * sizeof(int)>>>(upload(values), 10000, total);
  show("total", total, 1);
  cudaFuncAttributes attributes;
  OK(cudaFuncGetAttributes(&attributes, sum));
  OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, sum, 256, 0));
  printf("%d threads of at most %d, and %d blocks at once\n", threads, attributes.maxThreadsPerBlock, blocks);
}
