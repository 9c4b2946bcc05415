// Allocations, copies and sets. Device memory is in the server; pinned and managed memory is mapped here too.
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <map>

#include "emulator.h"

namespace upmass {
namespace {

enum Kind { DEVICE, PINNED, MANAGED };

struct Block {
  Kind kind;
  size_t size;
  unsigned flags;
  cudaStream_t stream;  // The one that managed memory is attached to, with cudaMemAttachSingle.
  bool is_held_by_gpu, is_variable;
};

struct Rows {
  const void *address;
  size_t pitch, width, height;
  Json json() const { return Json::list({address, pitch, width, height}); }
  char *row(size_t number) const { return const_cast<char *>(static_cast<const char *>(address)) + number * pitch; }
};

constexpr size_t PITCH_STEP = 512, PAGE = 4096;
auto &blocks = *new std::map<const void *, Block>;
bool was_reset;

// The block that an address lies in, or within `slack` bytes after.
std::pair<const void *const, Block> *find(const void *address, size_t slack = 0) {
  auto after = blocks.upper_bound(address);
  if (after == blocks.begin()) return nullptr;
  auto &found = *--after;
  size_t offset = static_cast<const char *>(address) - static_cast<const char *>(found.first);
  return offset < found.second.size + slack ? &found : nullptr;
}

bool is_plain_host(const void *address) { return !is_device(address) && !find(address); }

void allocate(void **pointer, size_t size, Kind kind, unsigned flags) {
  if (!pointer) fault(cudaErrorInvalidValue, "it was given a null pointer to store the address in");
  *pointer = nullptr;
  if (!size) return;
  auto address = reinterpret_cast<void *>(ask({kind == DEVICE ? "allocate" : "allocate_mapped", size})[0]);
  if (kind != DEVICE) {
    void *mapped = mmap(address, size, PROT_READ | PROT_WRITE, MAP_SHARED, received_file(), 0);
    close(received_file());
    if (mapped != address) unsupported("pinned or managed memory, as its address is taken in this process");
  }
  blocks[*pointer = address] = {kind, size, flags, nullptr, false, false};
}

void release(const void *address) {
  ask({"free", address});
  if (blocks[address].kind != DEVICE) munmap(const_cast<void *>(address), blocks[address].size);
  blocks.erase(address);
}

void free_block(void *address, bool pinned) {
  if (!address) return;
  synchronise();
  if (blocks.count(address) && (blocks[address].kind == PINNED) == pinned) return release(address);
  if (was_reset) refuse(cudaErrorInvalidValue);  // The reset has freed it.
  std::string source = pinned ? "cudaMallocHost or cudaHostAlloc" : "cudaMalloc or cudaMallocManaged";
  fault(cudaErrorInvalidValue, "this pointer was freed before, or did not come from " + source);
}

void check_direction(const Rows &target, const Rows &source, cudaMemcpyKind kind) {
  if (kind == cudaMemcpyDefault) return;
  if (kind > cudaMemcpyDefault) fault(cudaErrorInvalidMemcpyDirection, "its kind is no cudaMemcpyKind");
  auto check = [](const char *role, const void *address, bool on_device) {
    if (address && !(on_device ? is_plain_host(address) : is_device(address))) return;
    std::string is = !address ? "a null pointer" : on_device ? "the host's memory" : "device memory";
    fault(cudaErrorInvalidValue, std::string("the copy's ") + role + " should be on the " +
                                     (on_device ? "device" : "host") + ", and is " + is);
  };
  check("target", target.address, kind == cudaMemcpyHostToDevice || kind == cudaMemcpyDeviceToDevice);
  check("source", source.address, kind == cudaMemcpyDeviceToHost || kind == cudaMemcpyDeviceToDevice);
}

void copy_rows(const Rows &target, const Rows &source, cudaMemcpyKind kind, bool waits) {
  if (!source.width || !source.height) return;
  if (source.width > source.pitch || source.width > target.pitch) {
    fault(cudaErrorInvalidPitchValue, "a row of " + std::to_string(source.width) + " bytes is wider than its pitch");
  }
  check_direction(target, source, kind);
  bool from_host = is_plain_host(source.address), to_host = is_plain_host(target.address);
  // A copy to memory that is not pinned waits, even if it is asked not to.
  if (waits || to_host) synchronise();
  if (!from_host && !to_host) {
    ask({"copy_rows", target.json(), source.json()});
    if (waits) synchronise();
    return;
  }
  if (from_host != to_host) ask({from_host ? "write_rows" : "read_rows", (from_host ? target : source).json()});
  for (size_t row = 0; row < source.height; row++) {
    if (from_host && to_host) {
      memmove(target.row(row), source.row(row), source.width);
    } else if (from_host) {
      send_bytes(source.row(row), source.width);
    } else {
      receive_bytes(target.row(row), source.width);
    }
  }
}

void fill(const Rows &target, int value) {
  if (!target.width || !target.height) return;
  if (is_plain_host(target.address)) fault(cudaErrorInvalidValue, "its pointer is not to device memory");
  ask({"fill_rows", target.json(), value});
}

}  // namespace

bool is_device(const void *address) { return reinterpret_cast<size_t>(address) >> 47; }

bool has_mapped_memory() { return !blocks.empty() && !is_device(blocks.begin()->first); }

std::string misuse_of(const void *address) {
  auto found = find(address, 1 << 30);
  if (!found) return "";
  if (found->second.kind == DEVICE) {
    return "the host used a device pointer. Copy the data with cudaMemcpy, and use the copy";
  }
  if (found->second.is_held_by_gpu && find(address, PAGE)) {
    return "the host used managed memory after a launch, which the board forbids until the next synchronisation";
  }
  return "the host went past the end of pinned or managed memory";
}

void *allocate_managed(size_t size) {
  void *address;
  allocate(&address, size, MANAGED, cudaMemAttachGlobal);
  blocks[address].is_variable = true;
  return address;
}

void copy(void *target, const void *source, size_t size, cudaMemcpyKind kind, bool waits) {
  copy_rows({target, size, size, 1}, {source, size, size, 1}, kind, waits);
}

void lend_managed_memory(cudaStream_t stream) {
  for (auto each = blocks.begin(); each != blocks.end() && !is_device(each->first); each++) {
    Block &block = each->second;
    bool is_attached = block.flags == cudaMemAttachGlobal || (block.flags == cudaMemAttachSingle && block.stream == stream);
    if (block.kind != MANAGED || block.is_held_by_gpu || !is_attached) continue;
    block.is_held_by_gpu = true;
    mprotect(const_cast<void *>(each->first), block.size, PROT_NONE);
  }
}

void return_managed_memory() {
  for (auto each = blocks.begin(); each != blocks.end() && !is_device(each->first); each++) {
    if (each->second.is_held_by_gpu) mprotect(const_cast<void *>(each->first), each->second.size, PROT_READ | PROT_WRITE);
    each->second.is_held_by_gpu = false;
  }
}

void free_everything() {
  was_reset = true;
  for (auto each : std::map<const void *, Block>(blocks)) {
    if (!each.second.is_variable) release(each.first);
  }
}

}  // namespace upmass

using namespace upmass;

cudaError_t cudaMalloc(void **pointer, size_t size) { return CALL(allocate(pointer, size, DEVICE, 0)); }

cudaError_t cudaMallocPitch(void **pointer, size_t *pitch, size_t width, size_t height) {
  *pitch = (width + PITCH_STEP - 1) / PITCH_STEP * PITCH_STEP;
  return CALL(allocate(pointer, *pitch * height, DEVICE, 0));
}

cudaError_t cudaMallocHost(void **pointer, size_t size) { return CALL(allocate(pointer, size, PINNED, 0)); }

cudaError_t cudaHostAlloc(void **pointer, size_t size, unsigned flags) {
  return CALL(allocate(pointer, size, PINNED, flags));
}

cudaError_t cudaMallocManaged(void **pointer, size_t size, unsigned flags) {
  return CALL(allocate(pointer, size, MANAGED, flags));
}

cudaError_t cudaFree(void *pointer) { return CALL(free_block(pointer, false)); }

cudaError_t cudaFreeHost(void *pointer) { return CALL(free_block(pointer, true)); }

cudaError_t cudaHostRegister(void *, size_t, unsigned) {
  unsupported("the call cudaHostRegister, which NVIDIA says the board lacks too. Use cudaHostAlloc");
}

cudaError_t cudaHostGetDevicePointer(void **on_device, void *on_host, unsigned) {
  return CALL(if (!find(on_host)) refuse(cudaErrorInvalidValue); *on_device = on_host);
}

cudaError_t cudaHostGetFlags(unsigned *flags, void *pointer) {
  return CALL(if (!find(pointer)) refuse(cudaErrorInvalidValue); *flags = find(pointer)->second.flags);
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes *found, const void *pointer) {
  return call(__func__, [&] {
    if (is_plain_host(pointer)) refuse(cudaErrorInvalidValue);  // as the board's CUDA does
    Kind kind = is_device(pointer) ? DEVICE : find(pointer)->second.kind;
    *found = {};
    found->type = kind == DEVICE ? cudaMemoryTypeDevice : kind == PINNED ? cudaMemoryTypeHost : cudaMemoryTypeManaged;
    found->devicePointer = const_cast<void *>(pointer);
    found->hostPointer = kind == DEVICE ? nullptr : found->devicePointer;
  });
}

cudaError_t cudaMemGetInfo(size_t *free, size_t *total) {
  return CALL(Numbers sizes = ask({"memory_info"}); *free = sizes[0]; *total = sizes[1]);
}

cudaError_t cudaStreamAttachMemAsync(cudaStream_t stream, void *pointer, size_t, unsigned flags) {
  return call(__func__, [&] {
    check_stream(stream);
    auto found = find(pointer);
    if (!found || found->second.kind != MANAGED) fault(cudaErrorInvalidValue, "its pointer is not to managed memory");
    found->second.flags = flags;
    found->second.stream = stream;
  });
}

// These two need a GPU that can use managed memory while the host does, and the board cannot.
cudaError_t cudaMemPrefetchAsync(const void *, size_t, int, cudaStream_t) {
  return CALL(note("cudaMemPrefetchAsync" + at_source_line() + " returned an error, as it does on the board.");
              refuse(cudaErrorInvalidDevice));
}

cudaError_t cudaMemAdvise(const void *, size_t, cudaMemoryAdvise advice, int device) {
  bool names_gpu = advice == cudaMemAdviseSetPreferredLocation || advice == cudaMemAdviseSetAccessedBy;
  return CALL(if (names_gpu && device != cudaCpuDeviceId) refuse(cudaErrorInvalidDevice));
}

cudaError_t cudaMemcpy(void *target, const void *source, size_t size, cudaMemcpyKind kind) {
  return CALL(copy(target, source, size, kind, true));
}

cudaError_t cudaMemcpyAsync(void *target, const void *source, size_t size, cudaMemcpyKind kind, cudaStream_t stream) {
  return CALL(check_stream(stream); copy(target, source, size, kind, false));
}

cudaError_t cudaMemcpy2D(void *target, size_t target_pitch, const void *source, size_t source_pitch, size_t width,
                         size_t height, cudaMemcpyKind kind) {
  return CALL(copy_rows({target, target_pitch, width, height}, {source, source_pitch, width, height}, kind, true));
}

cudaError_t cudaMemcpy2DAsync(void *target, size_t target_pitch, const void *source, size_t source_pitch,
                              size_t width, size_t height, cudaMemcpyKind kind, cudaStream_t stream) {
  return CALL(check_stream(stream);
              copy_rows({target, target_pitch, width, height}, {source, source_pitch, width, height}, kind, false));
}

cudaError_t cudaMemset(void *target, int value, size_t size) { return CALL(fill({target, size, size, 1}, value)); }

cudaError_t cudaMemsetAsync(void *target, int value, size_t size, cudaStream_t stream) {
  return CALL(check_stream(stream); fill({target, size, size, 1}, value));
}

cudaError_t cudaMemset2D(void *target, size_t pitch, int value, size_t width, size_t height) {
  return CALL(fill({target, pitch, width, height}, value));
}

cudaError_t cudaMemset2DAsync(void *target, size_t pitch, int value, size_t width, size_t height, cudaStream_t stream) {
  return CALL(check_stream(stream); fill({target, pitch, width, height}, value));
}
