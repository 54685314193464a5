// The process in which `heddle tune` runs its candidates. It holds the runtime and the emulator.

#include <cstdio>
#include <string_view>

#include "heddle/trials.h"

int main(int argc, char** argv) {
  if (argc == 3 && std::string_view(argv[1]) == "--worker") return heddle::serve_trials(argv[2]);
  std::fputs("error: this program is for `heddle tune` to start\n", stderr);
  return 2;
}
