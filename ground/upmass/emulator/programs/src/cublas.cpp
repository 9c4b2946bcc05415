// cuBLAS's common routines on real numbers, which blas.py does.
#include <cublas_v2.h>

#include <algorithm>
#include <set>

#include "emulator.h"

using namespace upmass;

struct cublasContext {
  cudaStream_t stream;
  cublasPointerMode_t scalars;
};

namespace {

auto &handles = *new std::set<cublasHandle_t>;

cublasStatus_t status(cudaError_t error) {
  if (error == cudaErrorInvalidResourceHandle) return CUBLAS_STATUS_NOT_INITIALIZED;
  if (error == cudaErrorInvalidValue) return CUBLAS_STATUS_INVALID_VALUE;
  return error ? CUBLAS_STATUS_EXECUTION_FAILED : CUBLAS_STATUS_SUCCESS;
}

void must(cudaError_t error) {
  if (error) refuse(error);
}

cublasContext &checked(cublasHandle_t handle) {
  if (!handles.count(handle)) fault(cudaErrorInvalidResourceHandle, "its handle was never created, or was destroyed");
  return *handle;
}

// The rows and columns are those of the matrix after `operation`.
template <class T>
Json matrix(const T *data, int rows, int columns, int leading, cublasOperation_t operation = CUBLAS_OP_N) {
  bool is_plain = operation == CUBLAS_OP_N;
  return Json::list({data, rows, columns, is_plain ? 1 : leading, is_plain ? leading : 1, sizeof(T)});
}

template <class T>
Json column(const T *data, int count, int step) {
  if (step < 1) unsupported("a cuBLAS vector whose step is not positive");
  return Json::list({data, std::max(count, 0), 1, step, int64_t(std::max(count, 1)) * step, sizeof(T)});
}

template <class T>
double scalar(cublasHandle_t handle, const T *pointer) {
  if (checked(handle).scalars == CUBLAS_POINTER_MODE_HOST) return *pointer;
  T value;
  copy(&value, pointer, sizeof value, cudaMemcpyDeviceToHost, false);
  return value;
}

void compute(cublasHandle_t handle, const char *routine, Json a, Json b, Json c, double alpha, double beta) {
  cudaStream_t stream = checked(handle).stream;
  ask({"blas", routine, a, b, c, alpha, beta});
  lend_managed_memory(stream);
}

template <class T>
void reduce(cublasHandle_t handle, const char *name, std::vector<Json> vectors, T *result) {
  bool on_host = checked(handle).scalars == CUBLAS_POINTER_MODE_HOST;
  void *on_device = result;
  if (on_host) must(cudaMalloc(&on_device, sizeof(T)));
  ask({"blas", "reduce", name, Json::list(vectors), on_device});
  if (!on_host) return lend_managed_memory(handle->stream);
  copy(result, on_device, sizeof(T), cudaMemcpyDefault, true);
  must(cudaFree(on_device));
}

void copy_columns(int rows, int columns, size_t item, const void *source, int from_step, void *target, int to_step,
                  cudaMemcpyKind kind) {
  if (rows == from_step && rows == to_step) return copy(target, source, item * rows * columns, kind, true);
  must(cudaMemcpy2D(target, item * to_step, source, item * from_step, item * rows, columns, kind));
}

}  // namespace

#define BLAS(...) return status(CALL(__VA_ARGS__))

cublasStatus_t cublasCreate(cublasHandle_t *handle) {
  BLAS(ask({"start", "cuBLAS"}); handles.insert(*handle = new cublasContext{}));
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) { BLAS(checked(handle); synchronise(); handles.erase(handle)); }

cublasStatus_t cublasGetVersion(cublasHandle_t, int *version) { BLAS(must(cudaRuntimeGetVersion(version))); }

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  BLAS(check_stream(stream); checked(handle).stream = stream);
}

cublasStatus_t cublasGetStream(cublasHandle_t handle, cudaStream_t *stream) { BLAS(*stream = checked(handle).stream); }

cublasStatus_t cublasSetPointerMode(cublasHandle_t handle, cublasPointerMode_t mode) {
  BLAS(checked(handle).scalars = mode);
}

cublasStatus_t cublasGetPointerMode(cublasHandle_t handle, cublasPointerMode_t *mode) {
  BLAS(*mode = checked(handle).scalars);
}

// The board has no tensor cores, so every mode computes alike.
cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t) { BLAS(checked(handle)); }

cublasStatus_t cublasSetVector(int n, int item, const void *x, int x_step, void *y, int y_step) {
  BLAS(copy_columns(1, n, item, x, x_step, y, y_step, cudaMemcpyHostToDevice));
}

cublasStatus_t cublasGetVector(int n, int item, const void *x, int x_step, void *y, int y_step) {
  BLAS(copy_columns(1, n, item, x, x_step, y, y_step, cudaMemcpyDeviceToHost));
}

cublasStatus_t cublasSetMatrix(int rows, int columns, int item, const void *a, int lda, void *b, int ldb) {
  BLAS(copy_columns(rows, columns, item, a, lda, b, ldb, cudaMemcpyHostToDevice));
}

cublasStatus_t cublasGetMatrix(int rows, int columns, int item, const void *a, int lda, void *b, int ldb) {
  BLAS(copy_columns(rows, columns, item, a, lda, b, ldb, cudaMemcpyDeviceToHost));
}

// The routines for the type T, whose letter in their names is P, or p after an I.
#define ROUTINES(T, P, p)                                                                                        \
  cublasStatus_t cublas##P##gemmStridedBatched(                                                                  \
      cublasHandle_t h, cublasOperation_t a_is, cublasOperation_t b_is, int m, int n, int k, const T *alpha,     \
      const T *a, int lda, long long a_step, const T *b, int ldb, long long b_step, const T *beta, T *c, int ldc, \
      long long c_step, int count) {                                                                             \
    BLAS(for (int at = 0; at < count; at++) compute(                                                             \
        h, "gemm", matrix(a + at * a_step, m, k, lda, a_is), matrix(b + at * b_step, k, n, ldb, b_is),           \
        matrix(c + at * c_step, m, n, ldc), scalar(h, alpha), scalar(h, beta)));                                 \
  }                                                                                                              \
  cublasStatus_t cublas##P##gemm_v2(cublasHandle_t h, cublasOperation_t a_is, cublasOperation_t b_is, int m,     \
                                    int n, int k, const T *alpha, const T *a, int lda, const T *b, int ldb,      \
                                    const T *beta, T *c, int ldc) {                                              \
    BLAS(compute(h, "gemm", matrix(a, m, k, lda, a_is), matrix(b, k, n, ldb, b_is), matrix(c, m, n, ldc),        \
                 scalar(h, alpha), scalar(h, beta)));                                                            \
  }                                                                                                              \
  cublasStatus_t cublas##P##geam(cublasHandle_t h, cublasOperation_t a_is, cublasOperation_t b_is, int m, int n, \
                                 const T *alpha, const T *a, int lda, const T *beta, const T *b, int ldb, T *c,  \
                                 int ldc) {                                                                      \
    BLAS(compute(h, "add", matrix(a, m, n, lda, a_is), matrix(b, m, n, ldb, b_is), matrix(c, m, n, ldc),         \
                 scalar(h, alpha), scalar(h, beta)));                                                            \
  }                                                                                                              \
  cublasStatus_t cublas##P##gemv_v2(cublasHandle_t h, cublasOperation_t a_is, int m, int n, const T *alpha,      \
                                    const T *a, int lda, const T *x, int x_step, const T *beta, T *y,            \
                                    int y_step) {                                                                \
    if (a_is != CUBLAS_OP_N) std::swap(m, n);                                                                    \
    BLAS(compute(h, "gemm", matrix(a, m, n, lda, a_is), column(x, n, x_step), column(y, m, y_step),              \
                 scalar(h, alpha), scalar(h, beta)));                                                            \
  }                                                                                                              \
  cublasStatus_t cublas##P##axpy_v2(cublasHandle_t h, int n, const T *alpha, const T *x, int x_step, T *y,       \
                                    int y_step) {                                                                \
    BLAS(compute(h, "add", column(x, n, x_step), column(y, n, y_step), column(y, n, y_step), scalar(h, alpha), 1)); \
  }                                                                                                              \
  cublasStatus_t cublas##P##scal_v2(cublasHandle_t h, int n, const T *alpha, T *x, int step) {                   \
    BLAS(compute(h, "add", column(x, n, step), column(x, n, step), column(x, n, step), scalar(h, alpha), 0));    \
  }                                                                                                              \
  cublasStatus_t cublas##P##copy_v2(cublasHandle_t h, int n, const T *x, int x_step, T *y, int y_step) {         \
    BLAS(compute(h, "add", column(x, n, x_step), column(y, n, y_step), column(y, n, y_step), 1, 0));             \
  }                                                                                                              \
  cublasStatus_t cublas##P##dot_v2(cublasHandle_t h, int n, const T *x, int x_step, const T *y, int y_step,      \
                                   T *result) {                                                                  \
    BLAS(reduce(h, "dot", {column(x, n, x_step), column(y, n, y_step)}, result));                                \
  }                                                                                                              \
  REDUCTION(cublas##P##nrm2_v2, "nrm2", T, T)                                                                    \
  REDUCTION(cublas##P##asum_v2, "asum", T, T)                                                                    \
  REDUCTION(cublasI##p##amax_v2, "amax", T, int)                                                                 \
  REDUCTION(cublasI##p##amin_v2, "amin", T, int)

#define REDUCTION(function, name, T, Result)                                              \
  cublasStatus_t function(cublasHandle_t h, int n, const T *x, int step, Result *result) { \
    BLAS(reduce(h, name, {column(x, n, step)}, result));                                  \
  }

ROUTINES(float, S, s)
ROUTINES(double, D, d)
