// The program's connection to the emulator's server. session.py describes the protocol.
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "emulator.h"

namespace upmass {
namespace {

int server = -1, last_file = -1;
pid_t owner;
// Never destroyed, because a program's own static objects may call CUDA as they are destroyed.
std::string &printed = *new std::string;

[[noreturn]] void lose_connection() {
  bool bad_buffer = errno == EFAULT;
  close(server);
  owner = 0;
  if (!bad_buffer) unsupported("the emulator stopped answering");
  end_for("the host's buffer is shorter than the copy, or is not there");
}

void connect_to_server() {
  const char *folder = getenv("UPMASS_REHEARSAL"), *allowed = getenv("UPMASS_ALLOW");
  if (!folder) unsupported("a program that was started without the variable UPMASS_REHEARSAL");
  sockaddr_un address = {AF_UNIX, {}};
  snprintf(address.sun_path, sizeof address.sun_path, "%s/socket", folder);
  server = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  owner = getpid();
  if (connect(server, reinterpret_cast<sockaddr *>(&address), sizeof address)) lose_connection();
  add_records("{\"engine\": \"cpu\"}\n");
  send_bytes(" ", 1);
  ask({"begin", allowed ? allowed : ""});
}

// The reply's first line. Its first byte may carry a file descriptor, and the bytes of a copy may follow it.
std::string receive_line() {
  std::string line(1, '\0');
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))];
  iovec first = {&line[0], 1};
  msghdr message = {nullptr, 0, &first, 1, control, sizeof control, 0};
  errno = 0;
  if (TEMP_FAILURE_RETRY(recvmsg(server, &message, MSG_CMSG_CLOEXEC)) != 1) lose_connection();
  if (cmsghdr *passed = CMSG_FIRSTHDR(&message)) memcpy(&last_file, CMSG_DATA(passed), sizeof(int));
  while (line.back() != '\n') {
    char ahead[4096];
    ssize_t count = TEMP_FAILURE_RETRY(recv(server, ahead, sizeof ahead, MSG_PEEK));
    if (count <= 0) lose_connection();
    if (auto end = static_cast<char *>(memchr(ahead, '\n', count))) count = end - ahead + 1;
    receive_bytes(ahead, count);
    line.append(ahead, count);
  }
  return line;
}

std::string receive_text(size_t size) {
  std::string text(size, '\0');
  receive_bytes(&text[0], size);
  return text;
}

// `code` is the driver's number, as in the emulator's errors.py.
[[noreturn]] void throw_error(int64_t code, const std::string &message) {
  switch (code) {
    case -1: end_for(message);
    case 2:  // A program may try sizes until one fits.
      note("An allocation" + at_source_line() + " was refused: " + message + ".");
      refuse(cudaErrorMemoryAllocation);
    case 209: fault(cudaErrorNoKernelImageForDevice, message);
    case 500: fault(cudaErrorInvalidSymbol, message);
    case 700: fault(cudaErrorIllegalAddress, message);
    case 701: fault(cudaErrorLaunchOutOfResources, message);
    case 710: fault(cudaErrorAssert, message);
    case 801: unsupported(message);
    default: fault(cudaErrorInvalidValue, message);
  }
}

// Fetch the last of the estimates.
__attribute__((destructor)) void finish() {
  if (owner != getpid()) return;
  if (!printed.empty()) note("What a kernel printed was lost, as the program ended without waiting for it.");
  clear_errors();
  call("exit", [] { ask({"end"}); });
}

}  // namespace

Json::Json(const char *value) : text("\"") {
  for (; *value; value++) {
    char escape[8];
    snprintf(escape, sizeof escape, "\\u%04x", *value);
    bool is_plain = static_cast<unsigned char>(*value) >= ' ' && *value != '"' && *value != '\\';
    text += is_plain ? std::string(1, *value) : escape;
  }
  text += '"';
}

Json::Json(double value) {
  if (!std::isfinite(value)) {
    text = std::isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity";
    return;
  }
  char digits[32];
  snprintf(digits, sizeof digits, "%.17e", value);
  if (char *comma = strchr(digits, ',')) *comma = '.';  // The program may have set a locale.
  text = digits;
}

Json Json::list(const std::vector<Json> &items) {
  Json all(0);
  all.text = "[";
  for (const Json &item : items) all.text += (all.text.size() > 1 ? "," : "") + item.text;
  all.text += "]";
  return all;
}

void send_bytes(const void *data, size_t size) {
  for (auto at = static_cast<const char *>(data); size;) {
    ssize_t sent = TEMP_FAILURE_RETRY(send(server, at, size, MSG_NOSIGNAL));
    if (sent <= 0) lose_connection();
    at += sent, size -= sent;
  }
}

void receive_bytes(void *data, size_t size) {
  for (auto at = static_cast<char *>(data); size;) {
    errno = 0;
    ssize_t received = TEMP_FAILURE_RETRY(recv(server, at, size, MSG_WAITALL));
    if (received <= 0) lose_connection();
    at += received, size -= received;
  }
}

int received_file() { return last_file; }

void open_gpu() {
  if (server < 0) connect_to_server();
}

Numbers ask(const std::vector<Json> &request, const std::string &extra) {
  open_gpu();
  if (owner != getpid()) {
    fault(cudaErrorInitializationError, "the GPU was opened before a fork, so the child process cannot use it. "
                                        "Fork before the first GPU call");
  }
  std::string line = Json::list(request).text + "\n" + extra;
  send_bytes(line.data(), line.size());
  line = receive_line();
  Numbers numbers;
  for (char *at = &line[0]; *at != '\n';) numbers.push_back(strtoll(at, &at, 10));
  std::string message = receive_text(numbers[1]);
  printed += receive_text(numbers[2]);
  add_records(receive_text(numbers[3]));
  if (numbers[0]) throw_error(numbers[0], message);
  return Numbers(numbers.begin() + 4, numbers.end());
}

void show_printed() {
  fwrite(printed.data(), 1, printed.size(), stdout);
  printed.clear();
}

}  // namespace upmass
