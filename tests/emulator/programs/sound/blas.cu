#include <cublas_v2.h>

#include "check.h"

int main() {
  cublasHandle_t handle;
  OK(cublasCreate(&handle));
  float *a = upload<float>({1, 2, 3, 4, 5, 6}), *b = upload<float>({1, 0, -1, 2, -7, 1}), *c, one = 1, zero = 0, two = 2;
  OK(cudaMalloc(&c, 9 * sizeof(float)));
  OK(cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, 2, 2, 3, &one, a, 2, b, 3, &zero, c, 2));
  show("a b", c, 4);
  OK(cublasSgemm(handle, CUBLAS_OP_T, CUBLAS_OP_T, 2, 2, 3, &two, a, 3, b, 2, &one, c, 2));
  show("transposed", c, 4);
  OK(cublasSgemmStridedBatched(handle, CUBLAS_OP_N, CUBLAS_OP_N, 1, 1, 3, &one, a, 1, 3, b, 3, 3, &zero, c, 1, 1, 2));
  show("batched", c, 2);
  OK(cublasSgemv(handle, CUBLAS_OP_T, 2, 3, &one, a, 2, b, 3, &zero, c, 1));
  show("gemv", c, 3);
  OK(cublasSgeam(handle, CUBLAS_OP_T, CUBLAS_OP_N, 3, 2, &one, a, 2, &two, b, 3, c, 3));
  show("geam", c, 6);
  OK(cublasSaxpy(handle, 3, &two, a, 2, c, 1));
  OK(cublasSscal(handle, 2, &two, c, 5));
  OK(cublasScopy(handle, 1, b, 1, c + 4, 1));
  show("vectors", c, 6);
  float dot, sum, every_other[3];
  int largest;
  OK(cublasSdot(handle, 6, a, 1, b, 1, &dot));
  OK(cublasSasum(handle, 6, b, 1, &sum));
  OK(cublasIsamax(handle, 6, b, 1, &largest));
  OK(cublasGetVector(3, sizeof(float), a, 2, every_other, 1));
  printf("dot %g, sum %g, largest %d, third %g\n", dot, sum, largest, every_other[2]);
  double *x = upload<double>({3, 4, 0}), *length = x + 2;
  OK(cublasSetPointerMode(handle, CUBLAS_POINTER_MODE_DEVICE));
  OK(cublasDnrm2(handle, 2, x, 1, length));
  OK(cublasDscal(handle, 2, length, x, 1));
  show("doubles", x, 3);
  OK(cublasDestroy(handle));
}
