#include "check.h"

__constant__ float taps[3] = {9, 9, 9};
__device__ int calls = 5;

__global__ void filter(const float *x, float *y) {
  int at = threadIdx.x;
  y[at] = taps[0] * x[at] + taps[1] * x[at + 1] + taps[2] * x[at + 2];
  atomicAdd(&calls, 1);
}

int main() {
  float *x = upload<float>({1, 2, 4, 8, 16, 32}), *y = upload<float>({0, 0, 0, 0}), two[] = {1, -1};
  OK(cudaMemcpyToSymbol(taps, two, sizeof two, sizeof(float)));
  filter<<<1, 4>>>(x, y);
  show("filtered", y, 4);
  int *address, count;
  size_t size;
  OK(cudaGetSymbolAddress(reinterpret_cast<void **>(&address), calls));
  OK(cudaGetSymbolSize(&size, taps));
  show("calls", address, 1);
  OK(cudaDeviceReset());
  OK(cudaMemcpyFromSymbol(&count, calls, sizeof count));
  printf("%zu bytes of taps, and %d calls after a reset\n", size, count);
}
