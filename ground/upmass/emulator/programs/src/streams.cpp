// Streams and events. Work is done in the order of the calls, which is one of the orders that a GPU may choose.
#include <set>

#include "emulator.h"

struct CUstream_st {
  unsigned flags;
  int priority;
};

struct CUevent_st {
  unsigned flags;
  int64_t nanoseconds;  // The estimated time on the board, or -1 until it is recorded.
};

namespace upmass {
namespace {

constexpr int LEAST_PRIORITY = 0, GREATEST_PRIORITY = -1;
auto &streams = *new std::set<cudaStream_t>;
auto &events = *new std::set<cudaEvent_t>;

bool is_default(cudaStream_t stream) { return !stream || stream == cudaStreamLegacy || stream == cudaStreamPerThread; }

CUevent_st &checked(cudaEvent_t event) {
  if (!events.count(event)) fault(cudaErrorInvalidResourceHandle, "its event was never created, or was destroyed");
  return *event;
}

CUstream_st settings_of(cudaStream_t stream) {
  check_stream(stream);
  return is_default(stream) ? CUstream_st{} : *stream;
}

}  // namespace

void check_stream(cudaStream_t stream) {
  if (is_default(stream) || streams.count(stream)) return;
  fault(cudaErrorInvalidResourceHandle, "its stream was never created, or was destroyed");
}

// A wait for any stream or event counts as a wait for all. That may miss a fault, but invents none.
void synchronise() {
  show_printed();
  return_managed_memory();
  if (has_mapped_memory()) ask({"synchronise"});
}

void forget_streams_and_events() {
  streams.clear();
  events.clear();
}

}  // namespace upmass

using namespace upmass;

cudaError_t cudaDeviceSynchronize() { return CALL(synchronise()); }

cudaError_t cudaThreadSynchronize() { return CALL(synchronise()); }

cudaError_t cudaDeviceGetStreamPriorityRange(int *least, int *greatest) {
  return CALL(if (least) *least = LEAST_PRIORITY; if (greatest) *greatest = GREATEST_PRIORITY);
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t *stream, unsigned flags, int priority) {
  return CALL(streams.insert(*stream = new CUstream_st{flags, priority < 0 ? GREATEST_PRIORITY : LEAST_PRIORITY}));
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned flags) {
  return cudaStreamCreateWithPriority(stream, flags, LEAST_PRIORITY);
}

cudaError_t cudaStreamCreate(cudaStream_t *stream) { return cudaStreamCreateWithFlags(stream, 0); }

// Destroying one twice is harmless. The record is kept, so that no later stream gets the address of one that was destroyed.
cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return CALL(if (!streams.erase(stream)) refuse(cudaErrorInvalidResourceHandle));
}

cudaError_t cudaStreamGetFlags(cudaStream_t stream, unsigned *flags) { return CALL(*flags = settings_of(stream).flags); }

cudaError_t cudaStreamGetPriority(cudaStream_t stream, int *priority) {
  return CALL(*priority = settings_of(stream).priority);
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) { return CALL(check_stream(stream); synchronise()); }

cudaError_t cudaStreamQuery(cudaStream_t stream) { return CALL(check_stream(stream); synchronise()); }

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned) {
  return CALL(check_stream(stream); checked(event));
}

cudaError_t cudaStreamAddCallback(cudaStream_t stream, cudaStreamCallback_t callback, void *data, unsigned) {
  cudaError_t error = CALL(check_stream(stream); synchronise());
  if (!error) callback(stream, cudaSuccess, data);
  return error;
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void *data) {
  cudaError_t error = CALL(check_stream(stream); synchronise());
  if (!error) function(data);
  return error;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags) {
  return CALL(events.insert(*event = new CUevent_st{flags, -1}));
}

cudaError_t cudaEventCreate(cudaEvent_t *event) { return cudaEventCreateWithFlags(event, 0); }

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return CALL(if (!events.erase(event)) refuse(cudaErrorInvalidResourceHandle));
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return CALL(check_stream(stream); checked(event).nanoseconds = ask({"nanoseconds"})[0]);
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) { return CALL(checked(event); synchronise()); }

cudaError_t cudaEventQuery(cudaEvent_t event) { return CALL(checked(event); synchronise()); }

cudaError_t cudaEventElapsedTime(float *milliseconds, cudaEvent_t start, cudaEvent_t end) {
  return call(__func__, [&] {
    for (cudaEvent_t event : {start, end}) {
      if (checked(event).nanoseconds < 0 || event->flags & cudaEventDisableTiming) {
        fault(cudaErrorInvalidResourceHandle, "one of its events was never recorded, or holds no time");
      }
    }
    *milliseconds = (end->nanoseconds - start->nanoseconds) / 1e6;
    note("Times from CUDA events are the emulator's lower bound on the board's time, not measurements.");
  });
}
