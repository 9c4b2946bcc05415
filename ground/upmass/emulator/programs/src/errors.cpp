// CUDA's errors, and the findings that go into the run's result.
#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <set>

#include "emulator.h"

namespace upmass {
namespace {

std::recursive_mutex &lock = *new std::recursive_mutex;
thread_local cudaError_t last_error;
thread_local const char *running_call;
// A kernel that faults ends the context on a GPU, so every later call fails too.
cudaError_t sticky_error;
bool has_faulted;
// A GPU reports a false assertion itself. So it is a finding only if the program never looks at the error.
std::string &unseen_assertion = *new std::string;

void record(const char *key, const std::string &text) {
  add_records(std::string("{\"") + key + "\": " + Json(text).text + "}\n");
}

std::string show(const std::string &message) {
  std::string text = (running_call ? running_call : "the host's code") + at_source_line() + ": " + message;
  show_printed();
  fflush(stdout);
  fprintf(stderr, "%s\n", text.c_str());
  return text;
}

__attribute__((destructor)) void record_unseen_assertion() {
  if (!unseen_assertion.empty()) record("fault", unseen_assertion);
}

void see(cudaError_t error) {
  std::lock_guard<std::recursive_mutex> held(lock);
  if (error == cudaErrorAssert) unseen_assertion.clear();
}

}  // namespace

cudaError_t call(const char *name, const std::function<void()> &body) {
  std::lock_guard<std::recursive_mutex> held(lock);
  if (sticky_error) return last_error = sticky_error;
  const char *outer = running_call;
  running_call = outer ? outer : name;
  cudaError_t error = cudaSuccess;
  try {
    open_gpu();
    body();
  } catch (cudaError_t thrown) {
    last_error = error = thrown;
  }
  running_call = outer;
  return error;
}

void refuse(cudaError_t error) { throw error; }

void fault(cudaError_t error, const std::string &message) {
  if (error == cudaErrorAssert) {
    unseen_assertion = show(message);
  } else {
    record_fault(message);
  }
  if (error == cudaErrorAssert || error == cudaErrorIllegalAddress) {
    sticky_error = error;
    return_managed_memory();
  }
  throw error;
}

void record_fault(const std::string &message) {
  // Later faults are most likely consequences of the first.
  if (!has_faulted) record("fault", show(message));
  has_faulted = true;
}

void end_for(const std::string &message) {
  record_fault(message);
  fflush(nullptr);
  _exit(1);
}

void unsupported(const std::string &what) {
  running_call = running_call ? running_call : "the program";
  show("the emulator cannot run this: " + what);
  record("unsupported", what);
  fflush(nullptr);
  _exit(1);
}

void note(const std::string &text) {
  static auto &noted = *new std::set<std::string>;
  if (noted.size() < 20 && noted.insert(text).second) record("emulator_notes", text);
}

void add_records(const std::string &lines) {
  const char *path = getenv("UPMASS_RECORDS");
  int file = path && !lines.empty() ? open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0644) : -1;
  if (file < 0) return;
  if (write(file, lines.data(), lines.size()) < 0) perror(path);
  close(file);
}

void clear_errors() { last_error = sticky_error = cudaSuccess; }

}  // namespace upmass

using namespace upmass;

// Every call that the headers declare and these sources do not define leads here.
extern "C" void upmass_not_covered(const char *name) { unsupported(std::string("the call ") + name); }

cudaError_t cudaPeekAtLastError() { return sticky_error ? sticky_error : last_error; }

cudaError_t cudaGetLastError() {
  cudaError_t error = cudaPeekAtLastError();
  last_error = cudaSuccess;
  return error;
}

const char *cudaGetErrorName(cudaError_t error) {
  see(error);
#define NAME_IT(name) \
  if (error == name) return #name;
  EACH_ERROR(NAME_IT)
  return "unrecognized error code";
}

// Programs print these, and logs are searched for them, so they are CUDA's own words.
const char *cudaGetErrorString(cudaError_t error) {
  see(error);
  switch (error) {
    case cudaSuccess: return "no error";
    case cudaErrorInvalidValue: return "invalid argument";
    case cudaErrorMemoryAllocation: return "out of memory";
    case cudaErrorInitializationError: return "initialization error";
    case cudaErrorInvalidConfiguration: return "invalid configuration argument";
    case cudaErrorInvalidPitchValue: return "invalid pitch argument";
    case cudaErrorInvalidSymbol: return "invalid device symbol";
    case cudaErrorInvalidMemcpyDirection: return "invalid copy direction for memcpy";
    case cudaErrorInvalidDeviceFunction: return "invalid device function";
    case cudaErrorInvalidDevice: return "invalid device ordinal";
    case cudaErrorNoKernelImageForDevice: return "no kernel image is available for execution on the device";
    case cudaErrorInvalidResourceHandle: return "invalid resource handle";
    case cudaErrorNotReady: return "device not ready";
    case cudaErrorIllegalAddress: return "an illegal memory access was encountered";
    case cudaErrorLaunchOutOfResources: return "too many resources requested for launch";
    case cudaErrorAssert: return "device-side assert triggered";
    case cudaErrorNotSupported: return "operation not supported";
    default: return cudaGetErrorName(error);
  }
}
