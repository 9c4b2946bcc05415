// Kernels and variables. The code that nvcc adds to a program registers them here before main().
#include <cxxabi.h>

#include <cstdlib>
#include <cstring>
#include <map>

#include "emulator.h"

namespace upmass {
namespace {

// nvcc's record of a fat binary. In version 2, the device linker's, `parts` lists those that it linked.
struct Wrapper {
  int magic, version;
  const char *binary;
  const char **parts;
};

struct ManagedVariable {
  void **pointer;
  const char *name;
  size_t size;
};

struct Module {
  const Wrapper *wrapper;
  std::vector<ManagedVariable> managed;
  int64_t handle;
};

struct Symbol {
  Module *module;
  const char *name;
  Numbers found;  // A kernel's handle, then each parameter's offset and size. Or a variable's address and size.
};

struct Shape {
  dim3 grid, block;
  size_t shared;
  cudaStream_t stream;
};

auto &kernels = *new std::map<const void *, Symbol>, &variables = *new std::map<const void *, Symbol>;
thread_local std::vector<Shape> shapes;

std::string bytes_of(const char *binary) {
  uint16_t header;
  uint64_t body;
  memcpy(&header, binary + 6, sizeof header);
  memcpy(&body, binary + 8, sizeof body);
  return std::string(binary, header + body);
}

int64_t load(Module &module) {
  if (module.handle) return module.handle;
  std::string data = bytes_of(module.wrapper->binary);
  if (module.wrapper->version == 2) {
    for (const char **part = module.wrapper->parts; *part; part++) data += bytes_of(*part);
  }
  std::vector<Json> managed;
  for (ManagedVariable &variable : module.managed) {
    *variable.pointer = allocate_managed(variable.size);
    managed.push_back(Json::list({variable.name, *variable.pointer}));
  }
  return module.handle = ask({"load_binary", data.size(), Json::list(managed)}, data)[0];
}

const Numbers &kernel(const void *function) {
  if (!kernels.count(function)) fault(cudaErrorInvalidDeviceFunction, "this function is not a kernel");
  Symbol &symbol = kernels[function];
  if (symbol.found.empty()) {
    char *demangled = abi::__cxa_demangle(symbol.name, nullptr, nullptr, nullptr);
    std::string name = demangled ? demangled : symbol.name;
    free(demangled);
    symbol.found = ask({"kernel", load(*symbol.module), symbol.name, name});
  }
  return symbol.found;
}

Numbers variable(const void *on_host) {
  for (auto &each : variables) {
    for (ManagedVariable &managed : each.second.module->managed) {
      if (*managed.pointer == on_host) return {reinterpret_cast<int64_t>(on_host), int64_t(managed.size)};
    }
  }
  if (!variables.count(on_host)) {
    fault(cudaErrorInvalidSymbol, "pass the __device__ or __constant__ variable itself, not its name or address");
  }
  Symbol &symbol = variables[on_host];
  if (symbol.found.empty()) symbol.found = ask({"variable", load(*symbol.module), symbol.name});
  return symbol.found;
}

char *inside(const void *symbol, size_t offset) { return reinterpret_cast<char *>(variable(symbol)[0]) + offset; }

void launch(const void *function, const Shape &shape, void **arguments) {
  check_stream(shape.stream);
  const Numbers &found = kernel(function);
  std::string packed;
  for (size_t number = 0; 2 * number + 1 < found.size(); number++) {
    packed.resize(2 * found[2 * number + 1], '0');
    auto bytes = static_cast<const unsigned char *>(arguments[number]);
    for (int64_t at = 0; at < found[2 * number + 2]; at++) {
      packed += {"0123456789abcdef"[bytes[at] >> 4], "0123456789abcdef"[bytes[at] & 15]};
    }
  }
  try {
    ask({"launch", found[0], shape.grid, shape.block, shape.shared, packed});
  } catch (cudaError_t error) {
    // The driver has one error for a wrong shape and for too much shared memory. The runtime has two.
    throw error == cudaErrorInvalidValue && shape.shared <= BOARD_MAX_SHARED_BYTES ? cudaErrorInvalidConfiguration
                                                                                   : error;
  }
  lend_managed_memory(shape.stream);
}

}  // namespace

void unload_modules() {
  for (auto table : {&kernels, &variables}) {
    for (auto &each : *table) {
      // The program keeps the addresses of a module's managed variables, so such a module stays.
      if (!each.second.module->managed.empty()) continue;
      each.second.found.clear();
      each.second.module->handle = 0;
    }
  }
}

}  // namespace upmass

using namespace upmass;

extern "C" {

Module *__cudaRegisterFatBinary(const Wrapper *wrapper) { return new Module{wrapper, {}, 0}; }

void __cudaRegisterFatBinaryEnd(Module *) {}

void __cudaUnregisterFatBinary(Module *) {}

void __cudaRegisterFunction(Module *module, const void *function, char *, const char *name) {
  kernels[function] = {module, name, {}};
}

void __cudaRegisterVar(Module *module, const void *on_host, char *, const char *name) {
  variables[on_host] = {module, name, {}};
}

void __cudaRegisterManagedVar(Module *module, void **pointer, char *, const char *name, int, size_t size) {
  module->managed.push_back({pointer, name, size});
  variables[pointer] = {module, name, {}};
}

// The program calls this before it first uses a managed variable.
char __cudaInitModule(Module *module) {
  return call("a managed variable", [&] { load(*module); }) == cudaSuccess;
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, cudaStream_t stream) {
  shapes.push_back({grid, block, shared, stream});
  mark_launch();
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3 *grid, dim3 *block, size_t *shared, cudaStream_t *stream) {
  if (shapes.empty()) return cudaErrorMissingConfiguration;
  Shape shape = shapes.back();
  shapes.pop_back();
  *grid = shape.grid, *block = shape.block, *shared = shape.shared, *stream = shape.stream;
  return cudaSuccess;
}
}

cudaError_t cudaLaunchKernel(const void *function, dim3 grid, dim3 block, void **arguments, size_t shared,
                             cudaStream_t stream) {
  cudaError_t error = call("the launch", [&] { launch(function, {grid, block, shared, stream}, arguments); });
  unmark_launch();
  return error;
}

cudaError_t cudaLaunchCooperativeKernel(const void *, dim3, dim3, void **, size_t, cudaStream_t) {
  return CALL(fault(cudaErrorNotSupported,
                    "the " BOARD_NAME " would refuse this launch: it has no cooperative launch"));
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes *found, const void *function) {
  return call(__func__, [&] {
    Numbers resources = ask({"resources", kernel(function)[0]});
    *found = {};
    found->numRegs = resources[0];
    found->sharedSizeBytes = resources[1];
    found->localSizeBytes = resources[2];
    found->constSizeBytes = resources[3];
    found->maxThreadsPerBlock = resources[4];
    found->maxDynamicSharedSizeBytes = BOARD_MAX_SHARED_BYTES - resources[1];
    found->ptxVersion = found->binaryVersion = BOARD_SM;
    found->preferredShmemCarveout = cudaSharedmemCarveoutDefault;
  });
}

cudaError_t cudaFuncSetAttribute(const void *function, cudaFuncAttribute attribute, int value) {
  return call(__func__, [&] {
    int64_t most = BOARD_MAX_SHARED_BYTES - ask({"resources", kernel(function)[0]})[1];
    if (attribute == cudaFuncAttributeMaxDynamicSharedMemorySize && value > most) refuse(cudaErrorInvalidValue);
  });
}

// Maxwell's shared memory is apart from its cache and has banks of one size, so it ignores these two.
cudaError_t cudaFuncSetCacheConfig(const void *function, cudaFuncCache) { return CALL(kernel(function)); }

cudaError_t cudaFuncSetSharedMemConfig(const void *function, cudaSharedMemConfig) { return CALL(kernel(function)); }

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, const void *function, int threads,
                                                          size_t shared) {
  return CALL(*blocks = ask({"occupancy", kernel(function)[0], threads, shared})[0]);
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int *blocks, const void *function, int threads,
                                                                   size_t shared, unsigned) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessor(blocks, function, threads, shared);
}

cudaError_t cudaGetSymbolAddress(void **address, const void *symbol) { return CALL(*address = inside(symbol, 0)); }

cudaError_t cudaGetSymbolSize(size_t *size, const void *symbol) { return CALL(*size = variable(symbol)[1]); }

cudaError_t cudaMemcpyToSymbol(const void *symbol, const void *source, size_t size, size_t offset,
                               cudaMemcpyKind kind) {
  return CALL(copy(inside(symbol, offset), source, size, kind, true));
}

cudaError_t cudaMemcpyFromSymbol(void *target, const void *symbol, size_t size, size_t offset, cudaMemcpyKind kind) {
  return CALL(copy(target, inside(symbol, offset), size, kind, true));
}

cudaError_t cudaMemcpyToSymbolAsync(const void *symbol, const void *source, size_t size, size_t offset,
                                    cudaMemcpyKind kind, cudaStream_t stream) {
  return CALL(check_stream(stream); copy(inside(symbol, offset), source, size, kind, false));
}

cudaError_t cudaMemcpyFromSymbolAsync(void *target, const void *symbol, size_t size, size_t offset,
                                      cudaMemcpyKind kind, cudaStream_t stream) {
  return CALL(check_stream(stream); copy(target, inside(symbol, offset), size, kind, false));
}
