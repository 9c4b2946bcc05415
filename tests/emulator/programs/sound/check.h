#include <cstdio>
#include <cstdlib>
#include <vector>

#define OK(call)                                                \
  do {                                                          \
    if (int status = (call)) {                                  \
      printf("line %d gave the status %d\n", __LINE__, status); \
      exit(1);                                                  \
    }                                                           \
  } while (0)

template <class T>
T *upload(const std::vector<T> &values) {
  T *device;
  OK(cudaMalloc(&device, values.size() * sizeof(T)));
  OK(cudaMemcpy(device, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice));
  return device;
}

// Two decimals, and never a negative zero.
template <class T>
void show(const char *name, const T *device, int count) {
  std::vector<T> values(count);
  OK(cudaMemcpy(values.data(), device, count * sizeof(T), cudaMemcpyDefault));
  printf("%s:", name);
  for (T value : values) printf(" %g", round(value * 100.0) / 100 + 0.0);
  printf("\n");
}
