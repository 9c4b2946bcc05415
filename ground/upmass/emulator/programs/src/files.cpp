// Writing a file from device memory fails quietly instead of crashing, so these calls are wrapped to report it.
#include <dlfcn.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

#include "emulator.h"

namespace {

template <class Result>
Result watch(const void *buffer, bool failed, Result result) {
  std::string misuse = failed && errno == EFAULT ? upmass::misuse_of(buffer) : "";
  if (!misuse.empty()) upmass::end_for(misuse);
  return result;
}

}  // namespace

#define REAL(name) static auto real = reinterpret_cast<decltype(&name)>(dlsym(RTLD_NEXT, #name))

size_t fwrite(const void *buffer, size_t size, size_t count, FILE *file) {
  REAL(fwrite);
  size_t done = real(buffer, size, count, file);
  return watch(buffer, done < count, done);
}

ssize_t write(int file, const void *buffer, size_t size) {
  REAL(write);
  ssize_t done = real(file, buffer, size);
  return watch(buffer, done < 0, done);
}

// C++'s streams write what they hold and then the caller's buffer.
ssize_t writev(int file, const iovec *parts, int count) {
  REAL(writev);
  ssize_t done = real(file, parts, count);
  return watch(count > 0 ? parts[count - 1].iov_base : nullptr, done < 0, done);
}
