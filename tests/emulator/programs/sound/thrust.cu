#include <thrust/copy.h>
#include <thrust/device_vector.h>
#include <thrust/reduce.h>
#include <thrust/scan.h>
#include <thrust/sequence.h>
#include <thrust/sort.h>
#include <thrust/transform.h>

#include "check.h"

struct Scramble {
  __device__ int operator()(int value) const { return value * 7919 % 10007; }
};

struct IsOdd {
  __device__ bool operator()(int value) const { return value & 1; }
};

int main() {
  thrust::device_vector<int> values(20000), odd(20000);
  thrust::sequence(values.begin(), values.end());
  thrust::transform(values.begin(), values.end(), values.begin(), Scramble());
  printf("sum %d\n", thrust::reduce(values.begin(), values.end()));
  thrust::sort(values.begin(), values.end());
  show("sorted", values.data().get() + 9990, 6);
  auto end = thrust::copy_if(values.begin(), values.end(), odd.begin(), IsOdd());
  thrust::inclusive_scan(odd.begin(), end, odd.begin());
  printf("%d odd, which come to %d\n", int(end - odd.begin()), int(end[-1]));
}
