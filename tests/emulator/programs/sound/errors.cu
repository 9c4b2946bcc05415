#include <cassert>

#include "check.h"

__global__ void demand(int value) { assert(value > 0); }

void tell(const char *what, cudaError_t error) {
  printf("%s: %d %s, %s\n", what, error, cudaGetErrorName(error), cudaGetErrorString(error));
}

int main() {
  void *huge;
  tell("no such device", cudaSetDevice(99));
  tell("peeked", cudaPeekAtLastError());
  tell("taken", cudaGetLastError());
  tell("cleared", cudaGetLastError());
  tell("too large", cudaMalloc(&huge, size_t(1) << 45));
  tell("nothing", cudaMalloc(&huge, 0));
  // The GPU's own words on an assertion go to the standard error.
  freopen("/dev/null", "w", stderr);
  demand<<<1, 1>>>(-1);
  tell("asserted", cudaDeviceSynchronize());
  tell("and it stays", cudaMalloc(&huge, 4));
}
