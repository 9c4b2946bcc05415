// What the libraries share. Every call finishes its work before it returns, and one runs at a time.
#pragma once
#include <cuda_runtime_api.h>

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "generated.h"  // written by libraries.py

namespace upmass {

// connection.cpp

struct Json {
  std::string text;
  Json(const char *value);
  Json(const std::string &value) : Json(value.c_str()) {}
  Json(double value);
  Json(int value) : text(std::to_string(value)) {}
  Json(unsigned value) : text(std::to_string(value)) {}
  Json(int64_t value) : text(std::to_string(value)) {}
  Json(size_t value) : text(std::to_string(value)) {}
  Json(const void *address) : Json(reinterpret_cast<size_t>(address)) {}
  Json(dim3 shape) : Json(list({shape.x, shape.y, shape.z})) {}
  static Json list(const std::vector<Json> &items);
};

using Numbers = std::vector<int64_t>;

// Connect to the server, which then charges this process for the memory that CUDA itself takes.
void open_gpu();
// Send a request, followed by any bytes in `extra`. An error in the reply is thrown.
Numbers ask(const std::vector<Json> &request, const std::string &extra = "");
void send_bytes(const void *data, size_t size);
void receive_bytes(void *data, size_t size);
// The file descriptor that came with the last reply.
int received_file();
// As on a GPU, what kernels print is held until the program waits for them.
void show_printed();

// errors.cpp

// Run the body of the API call `name`, and return the error that it throws or that an earlier kernel left.
cudaError_t call(const char *name, const std::function<void()> &body);
// End the call with an error that a sound program may meet and handle.
[[noreturn]] void refuse(cudaError_t error);
// End the call with an error that is a bug, which fails the step even if the program ignores it.
[[noreturn]] void fault(cudaError_t error, const std::string &message);
// End the program for a bug that CUDA has no error for.
[[noreturn]] void end_for(const std::string &message);
// End the program, because the emulator cannot do this work and later results would be wrong.
[[noreturn]] void unsupported(const std::string &what);
void record_fault(const std::string &message);
void add_records(const std::string &lines);
void note(const std::string &text);
void clear_errors();

// places.cpp

// Remember the launch's place in the source, since the call that follows comes from nvcc's own stub.
void mark_launch();
void unmark_launch();
// " at add.cu:12" for the program's own line that is running, or "" if it has no debug information.
std::string at_source_line();

// memory.cpp

bool is_device(const void *address);
bool has_mapped_memory();
// What the host did wrong by touching this address, or "" if it is none of CUDA's memory.
std::string misuse_of(const void *address);
void *allocate_managed(size_t size);
void copy(void *target, const void *source, size_t size, cudaMemcpyKind kind, bool waits);
// The board takes managed memory from the host at a launch, and gives it back at a synchronisation.
void lend_managed_memory(cudaStream_t stream);
void return_managed_memory();
void free_everything();

// kernels.cpp

void unload_modules();

// streams.cpp

void check_stream(cudaStream_t stream);
void synchronise();
void forget_streams_and_events();

}  // namespace upmass

#define CALL(...) upmass::call(__func__, [&] { __VA_ARGS__; })
