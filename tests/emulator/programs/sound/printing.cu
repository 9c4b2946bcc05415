#include "check.h"

struct Settings {
  char letter;
  double gain;
  short offsets[3];
};

namespace {
template <class T>
__global__ void say(Settings settings, T value, bool flag) {
  printf("kernel: %c %.1f %d, %d %d\n", settings.letter, settings.gain, settings.offsets[2], int(value), flag);
}
}  // namespace

int main() {
  say<<<1, 1>>>(Settings{'x', 2.5, {1, 2, -3}}, char(200), true);
  printf("the host goes on\n");
  OK(cudaDeviceSynchronize());
  printf("plain char is %d on the host\n", char(200));
#if CUDART_VERSION / 1000 == 12 || __CUDACC_VER_MAJOR__ == 12
  void *later;
  cudaMallocAsync(&later, 4, 0);
  printf("this is not CUDA 10.0\n");
#endif
}
