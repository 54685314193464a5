#include <heddle/npy.h>
#include <heddle/runtime.h>

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  const heddle::Module module = heddle::load(argv[1]);
  heddle::save_npy(argv[3], module.run({{"x", heddle::load_npy(argv[2])}}).at("y"));
}
