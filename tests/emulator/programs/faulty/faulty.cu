// Each fault is chosen by its name, and must be reported at the line that is marked with that name.
#include <cassert>
#include <cstdio>
#include <cstring>
#include <string>

__global__ void count(int *x) { x[0] += threadIdx.x + 1; }  // race
__global__ void add(const int *x, int *y) {
  y[threadIdx.x] = x[threadIdx.x] + 1;  // overrun, forgotten-copy, host-pointer, use-after-free, unset-managed
}
__global__ void move(const int *x, int *y) { y[threadIdx.x] = x[threadIdx.x]; }  // moved-unwritten
__global__ void shift(int *x) { x[threadIdx.x + size_t(~0u)] = 1; }  // wrapped-index
__global__ void demand(int value) { assert(value > 0); }             // assertion

int main(int, char **words) {
  auto is = [name = std::string(words[1])](const char *fault) { return name == fault; };
  int host[32] = {}, *x, *y, *managed;
  cudaMalloc(&x, sizeof host);
  cudaMalloc(&y, sizeof host);
  cudaMallocManaged(&managed, sizeof host);
  if (!is("forgotten-copy")) cudaMemcpy(x, host, sizeof host, cudaMemcpyHostToDevice);
  if (!is("unset-managed")) memset(managed, 0, sizeof host);
  if (is("race")) count<<<1, 32>>>(x);
  if (is("overrun")) add<<<1, 33>>>(x, y);
  if (is("wrapped-index")) shift<<<1, 32>>>(x);
  if (is("assertion")) demand<<<1, 1>>>(0);
  if (is("host-pointer")) add<<<1, 32>>>(host, y);
  if (is("large-block")) add<<<1, 2048>>>(x, y);                                   // large-block
  if (is("empty-grid")) add<<<0, 32>>>(x, y);                                      // empty-grid
  if (is("much-shared")) add<<<1, 32, 50000>>>(x, y);                              // much-shared
  if (is("long-copy")) cudaMemcpy(x + 1, host, sizeof host, cudaMemcpyDefault);    // long-copy
  if (is("swapped-copy")) cudaMemcpy(x, host, 4, cudaMemcpyDeviceToHost);          // swapped-copy
  if (is("device-pointer")) printf("%d\n", x[3]);                                  // device-pointer
  if (is("device-memcpy")) memcpy(host, x, strlen(words[1]));                      // device-memcpy
  if (is("device-file")) fwrite(x, 1, 1 << 16, fopen("out.bin", "w"));             // device-file
  if (is("moved-unwritten")) cudaMalloc(&x, sizeof host), move<<<1, 32>>>(x, y);
  if (is("moved-unwritten")) cudaMemcpy(host, y, sizeof host, cudaMemcpyDeviceToHost);
  if (is("use-after-free") || is("double-free")) cudaFree(x);
  if (is("double-free")) cudaFree(x);  // double-free
  if (is("crash")) *static_cast<volatile int *>(nullptr) = 1;  // crash
  if (is("not-covered")) cudaStreamBeginCapture(0, cudaStreamCaptureModeGlobal);
  add<<<1, 32>>>(is("unset-managed") ? managed : x, y);
  if (is("early-managed")) printf("%d\n", managed[0]);  // early-managed
  cudaMemcpy(host, y, sizeof host, cudaMemcpyDeviceToHost);
  printf("%d %d\n", host[0], managed[0] * 0);
}
