#include "check.h"

struct Node {
  int value;
  Node *next;
};
__managed__ int total = 100;

__global__ void add_up(const Node *node) {
  for (; node; node = node->next) total += node->value;
}

__global__ void twice(const char *from, int *to) { to[threadIdx.x] = 2 * from[threadIdx.x]; }

int main() {
  Node *list = nullptr;
  for (int value = 1; value <= 200; value++) {
    Node *node;
    OK(cudaMallocManaged(&node, sizeof *node));
    *node = {value, list};
    list = node;
  }
  total += 1;
  add_up<<<1, 1>>>(list);
  OK(cudaDeviceSynchronize());
  printf("total %d, first %d\n", total, list->value);

  char *letters, *seen;
  int *doubled;
  OK(cudaHostAlloc(&letters, 7, cudaHostAllocMapped));
  OK(cudaMallocHost(&doubled, 7 * sizeof(int)));
  OK(cudaHostGetDevicePointer(&seen, letters, 0));
  for (int round = 0; round < 2; round++) {
    for (int at = 0; at < 7; at++) letters[at] = at + round;
    twice<<<1, 7>>>(seen, doubled);
    OK(cudaStreamSynchronize(0));
    printf("%d %d\n", doubled[0], doubled[6]);
  }
  OK(cudaFreeHost(letters));
}
