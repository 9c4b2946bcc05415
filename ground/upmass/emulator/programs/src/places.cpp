// Finds the line of the program's own source that is running, for a finding or for a crash.
#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>
#include <signal.h>
#include <ucontext.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>

#include "emulator.h"

namespace upmass {
namespace {

constexpr int MOST_FRAMES = 64;
thread_local void *launch_frames[MOST_FRAMES];
thread_local int launch_depth;
// A return address lies just after its call, but a crash's address is that of the instruction itself.
thread_local void *crashed_at;

bool is_own(const std::string &place) {
  for (const char *folder : {LIBRARY_FOLDERS}) {
    if (place.find(folder) != std::string::npos) return false;
  }
  return place[0] != '?' && atoi(place.c_str() + place.rfind(':') + 1) > 0;
}

std::string quoted(const std::string &word) {
  std::string text = "'";
  for (char letter : word) text += letter == '\'' ? "'\\''" : std::string(1, letter);
  return text + "'";
}

std::string look_up(char *address) {
  Dl_info symbol, ours;
  link_map *object;
  dladdr(reinterpret_cast<void *>(look_up), &ours);
  if (!dladdr1(address, &symbol, reinterpret_cast<void **>(&object), RTLD_DL_LINKMAP)) return "";
  if (symbol.dli_fbase == ours.dli_fbase || strstr(object->l_name, "/libc.so")) return "";
  std::string file = *object->l_name ? object->l_name : "/proc/" + std::to_string(getpid()) + "/exe", found;
  char offset[32], line[4096];
  snprintf(offset, sizeof offset, " %zx", reinterpret_cast<size_t>(address) - object->l_addr);
  FILE *places = popen(("addr2line -i -e " + quoted(file) + offset + " 2>/dev/null").c_str(), "r");
  while (places && fgets(line, sizeof line, places)) {
    std::string place(line, strcspn(line, "\n"));
    place = place.substr(0, place.find(" (discriminator"));
    if (found.empty() && !place.empty() && is_own(place)) found = place.substr(place.rfind('/') + 1);
  }
  if (places) pclose(places);
  return found;
}

void on_crash(int number, siginfo_t *details, void *context) {
  std::string misuse = misuse_of(details->si_addr);
#ifdef __x86_64__
  // A device pointer is no valid address at all, so the processor does not say which one it was given.
  const greg_t *registers = static_cast<ucontext_t *>(context)->uc_mcontext.gregs;
  for (int at = 0; at < REG_RIP && misuse.empty() && details->si_code == SI_KERNEL; at++) {
    auto value = reinterpret_cast<const void *>(registers[at]);
    if (is_device(value)) misuse = misuse_of(value);
  }
  crashed_at = reinterpret_cast<void *>(registers[REG_RIP]);
#endif
  launch_depth = 0;
  if (misuse.empty()) {
    fprintf(stderr, "%s%s\n", strsignal(number), at_source_line().c_str());
  } else {
    record_fault(misuse);
  }
  raise(number);  // The handler is now the default one again.
}

__attribute__((constructor)) void watch_for_crashes() {
  for (int number : {SIGSEGV, SIGBUS}) {
    struct sigaction action = {};
    if (sigaction(number, nullptr, &action) || action.sa_handler != SIG_DFL) continue;
    action.sa_sigaction = on_crash;
    action.sa_flags = SA_SIGINFO | SA_RESETHAND;
    sigaction(number, &action, nullptr);
  }
}

}  // namespace

void mark_launch() { launch_depth = backtrace(launch_frames, MOST_FRAMES); }

void unmark_launch() { launch_depth = 0; }

std::string at_source_line() {
  static auto &known = *new std::map<void *, std::string>;
  void *here[MOST_FRAMES], **frames = launch_depth ? launch_frames : here;
  int depth = launch_depth ? launch_depth : backtrace(here, MOST_FRAMES);
  for (int at = 0; at < depth; at++) {
    if (!known.count(frames[at])) {
      known[frames[at]] = look_up(static_cast<char *>(frames[at]) - (frames[at] != crashed_at));
    }
    if (!known[frames[at]].empty()) return " at " + known[frames[at]];
  }
  return "";
}

}  // namespace upmass
