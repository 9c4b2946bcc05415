#include "check.h"

__global__ void number(int *rows, size_t pitch) {
  reinterpret_cast<int *>(reinterpret_cast<char *>(rows) + blockIdx.x * pitch)[threadIdx.x] += 10 * blockIdx.x;
}

int main() {
  int host[3][4] = {{1, 2, 3, 4}, {1, 2, 3, 4}, {1, 2, 3, 4}}, back[3][5] = {}, *rows, *packed;
  size_t pitch;
  OK(cudaMallocPitch(&rows, &pitch, sizeof host[0], 3));
  OK(cudaMemcpy2D(rows, pitch, host, sizeof host[0], sizeof host[0], 3, cudaMemcpyHostToDevice));
  number<<<3, 4>>>(rows, pitch);
  OK(cudaMemset2D(rows + 3, pitch, 0xff, sizeof(int), 2));
  OK(cudaMemcpy2D(back, sizeof back[0], rows, pitch, sizeof host[0], 3, cudaMemcpyDeviceToHost));
  for (auto &row : back) printf("%d %d %d %d %d\n", row[0], row[1], row[2], row[3], row[4]);
  OK(cudaMalloc(&packed, 8 * sizeof(int)));
  OK(cudaMemset(packed, 0, 8 * sizeof(int)));
  OK(cudaMemcpy2D(packed, 2 * sizeof(int), rows + 1, pitch, 2 * sizeof(int), 3, cudaMemcpyDeviceToDevice));
  OK(cudaMemcpy(packed + 7, rows, sizeof(int), cudaMemcpyDeviceToDevice));
  show("packed", packed, 8);
  printf("pitch %zu\n", pitch);
  OK(cudaFree(rows));
  OK(cudaFree(nullptr));
}
