// cuFFT's contiguous transforms, which fft.py does.
#include <cufftXt.h>

#include <algorithm>
#include <map>

#include "emulator.h"

using namespace upmass;

namespace {

struct Plan {
  std::vector<Json> lengths;
  int batch;
  cufftType type;
  cudaStream_t stream;
};

auto &plans = *new std::map<cufftHandle, Plan>;
cufftHandle last_handle;

Plan &plan_of(cufftHandle handle) {
  if (!plans.count(handle)) fault(cudaErrorInvalidResourceHandle, "its plan does not exist");
  return plans[handle];
}

cufftResult status(cudaError_t error) {
  return !error ? CUFFT_SUCCESS : error == cudaErrorInvalidResourceHandle ? CUFFT_INVALID_PLAN : CUFFT_EXEC_FAILED;
}

// Whether a layout that is spelt out is the contiguous one. `last` is the length of the last axis as stored.
bool is_contiguous(const std::vector<int> &lengths, int last, const int *stored, int stride, int distance, int batch) {
  int size = last;
  for (size_t axis = 1; axis < lengths.size(); axis++) {
    if (stored[axis] != (axis + 1 < lengths.size() ? lengths[axis] : last)) return false;
    size *= lengths[axis - 1];
  }
  return stride == 1 && (distance == size || batch == 1);
}

cufftResult run(const char *name, cufftHandle handle, cufftType type, void *source, void *target, int direction) {
  return status(call(name, [&] {
    Plan &plan = plan_of(handle);
    if (plan.type != type) fault(cudaErrorInvalidValue, "its plan is for another type of transform");
    ask({"fft", Json::list(plan.lengths), plan.batch, source, target, direction, int(type)});
    lend_managed_memory(plan.stream);
  }));
}

}  // namespace

cufftResult cufftCreate(cufftHandle *plan) { return status(CALL(plans[*plan = ++last_handle] = {})); }

// numpy finds its own room, so no plan asks for a work area.
cufftResult cufftMakePlanMany(cufftHandle plan, int rank, int *n, int *in_stored, int in_stride, int in_distance,
                              int *out_stored, int out_stride, int out_distance, cufftType type, int batch,
                              size_t *work_size) {
  if (rank < 1 || rank > 3 || batch < 1 || *std::min_element(n, n + rank) < 1) return CUFFT_INVALID_SIZE;
  std::vector<int> lengths(n, n + rank);
  int whole = lengths.back(), half = whole / 2 + 1;
  int in_last = type == CUFFT_C2R || type == CUFFT_Z2D ? half : whole;
  int out_last = type == CUFFT_R2C || type == CUFFT_D2Z ? half : whole;
  if (in_stored && out_stored &&
      !(is_contiguous(lengths, in_last, in_stored, in_stride, in_distance, batch) &&
        is_contiguous(lengths, out_last, out_stored, out_stride, out_distance, batch))) {
    unsupported("a cuFFT plan whose layout is not contiguous");
  }
  if (work_size) *work_size = 0;
  return status(CALL(plan_of(plan) = {std::vector<Json>(n, n + rank), batch, type, plan_of(plan).stream}));
}

cufftResult cufftXtMakePlanMany(cufftHandle plan, int rank, long long *n, long long *in_stored, long long, long long,
                                cudaDataType in_type, long long *, long long, long long, cudaDataType out_type,
                                long long batch, size_t *work_size, cudaDataType) {
  if (in_stored || in_type != CUDA_C_32F || out_type != CUDA_C_32F) {
    unsupported("the call cufftXtMakePlanMany with a layout, or on other numbers than complex float");
  }
  std::vector<int> lengths(n, n + rank);
  return cufftMakePlanMany(plan, rank, lengths.data(), nullptr, 1, 0, nullptr, 1, 0, CUFFT_C2C, batch, work_size);
}

cufftResult cufftMakePlan1d(cufftHandle plan, int x, cufftType type, int batch, size_t *work_size) {
  return cufftMakePlanMany(plan, 1, &x, nullptr, 1, 0, nullptr, 1, 0, type, batch, work_size);
}

cufftResult cufftMakePlan2d(cufftHandle plan, int x, int y, cufftType type, size_t *work_size) {
  int n[] = {x, y};
  return cufftMakePlanMany(plan, 2, n, nullptr, 1, 0, nullptr, 1, 0, type, 1, work_size);
}

cufftResult cufftMakePlan3d(cufftHandle plan, int x, int y, int z, cufftType type, size_t *work_size) {
  int n[] = {x, y, z};
  return cufftMakePlanMany(plan, 3, n, nullptr, 1, 0, nullptr, 1, 0, type, 1, work_size);
}

cufftResult cufftPlanMany(cufftHandle *plan, int rank, int *n, int *in_stored, int in_stride, int in_distance,
                          int *out_stored, int out_stride, int out_distance, cufftType type, int batch) {
  if (cufftResult error = cufftCreate(plan)) return error;
  return cufftMakePlanMany(*plan, rank, n, in_stored, in_stride, in_distance, out_stored, out_stride, out_distance,
                           type, batch, nullptr);
}

cufftResult cufftPlan1d(cufftHandle *plan, int x, cufftType type, int batch) {
  return cufftPlanMany(plan, 1, &x, nullptr, 1, 0, nullptr, 1, 0, type, batch);
}

cufftResult cufftPlan2d(cufftHandle *plan, int x, int y, cufftType type) {
  int n[] = {x, y};
  return cufftPlanMany(plan, 2, n, nullptr, 1, 0, nullptr, 1, 0, type, 1);
}

cufftResult cufftPlan3d(cufftHandle *plan, int x, int y, int z, cufftType type) {
  int n[] = {x, y, z};
  return cufftPlanMany(plan, 3, n, nullptr, 1, 0, nullptr, 1, 0, type, 1);
}

cufftResult cufftDestroy(cufftHandle plan) { return status(CALL(plan_of(plan); plans.erase(plan))); }

cufftResult cufftSetStream(cufftHandle plan, cudaStream_t stream) {
  return status(CALL(check_stream(stream); plan_of(plan).stream = stream));
}

cufftResult cufftExecC2C(cufftHandle plan, cufftComplex *source, cufftComplex *target, int direction) {
  return run(__func__, plan, CUFFT_C2C, source, target, direction);
}

cufftResult cufftExecR2C(cufftHandle plan, cufftReal *source, cufftComplex *target) {
  return run(__func__, plan, CUFFT_R2C, source, target, CUFFT_FORWARD);
}

cufftResult cufftExecC2R(cufftHandle plan, cufftComplex *source, cufftReal *target) {
  return run(__func__, plan, CUFFT_C2R, source, target, CUFFT_INVERSE);
}

cufftResult cufftExecZ2Z(cufftHandle plan, cufftDoubleComplex *source, cufftDoubleComplex *target, int direction) {
  return run(__func__, plan, CUFFT_Z2Z, source, target, direction);
}

cufftResult cufftExecD2Z(cufftHandle plan, cufftDoubleReal *source, cufftDoubleComplex *target) {
  return run(__func__, plan, CUFFT_D2Z, source, target, CUFFT_FORWARD);
}

cufftResult cufftExecZ2D(cufftHandle plan, cufftDoubleComplex *source, cufftDoubleReal *target) {
  return run(__func__, plan, CUFFT_Z2D, source, target, CUFFT_INVERSE);
}
