#include "check.h"

__global__ void scale(int *x, int factor) { x[blockIdx.x * blockDim.x + threadIdx.x] *= factor; }

void CUDART_CB tell(void *value) { printf("the host function saw %d\n", *static_cast<int *>(value)); }

int main() {
  const int count = 1 << 16;
  int *host, *device;
  OK(cudaMallocHost(&host, count * sizeof(int)));
  OK(cudaMalloc(&device, count * sizeof(int)));
  for (int at = 0; at < count; at++) host[at] = at;
  cudaStream_t first, second;
  cudaEvent_t start, end;
  OK(cudaStreamCreate(&first));
  OK(cudaStreamCreateWithFlags(&second, cudaStreamNonBlocking));
  OK(cudaEventCreate(&start));
  OK(cudaEventCreate(&end));
  OK(cudaMemcpyAsync(device, host, count * sizeof(int), cudaMemcpyHostToDevice, first));
  OK(cudaEventRecord(start, first));
  scale<<<count / 256, 256, 0, first>>>(device, 3);
  OK(cudaEventRecord(end, first));
  OK(cudaStreamWaitEvent(second, end, 0));
  OK(cudaMemcpyAsync(host, device, count * sizeof(int), cudaMemcpyDeviceToHost, second));
  OK(cudaLaunchHostFunc(second, tell, host + 1000));
  OK(cudaStreamSynchronize(second));
  float milliseconds;
  unsigned flags;
  OK(cudaEventElapsedTime(&milliseconds, start, end));
  OK(cudaStreamGetFlags(second, &flags));
  printf("last %d, flags %u\ntime %.6f\n", host[count - 1], flags, milliseconds);
  OK(cudaStreamDestroy(first));
  OK(cudaEventDestroy(start));
}
