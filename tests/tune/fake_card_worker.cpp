// `heddle-run`'s two options for tuning, on a machine with a stand-in card.

#include <string_view>

#include "heddle/trials.h"
#include "runtime/gpu/fake_machine.h"

int main(int argc, char** argv) {
  fake::machine().cards = {"gfx942"};
  if (argc != 3) return 2;
  if (std::string_view(argv[1]) == "--worker") return heddle::serve_trials(argv[2]);
  heddle::time_bundle(argv[2], argv[0]);
}
