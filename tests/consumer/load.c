#include <heddle/c_api.h>
#include <stdio.h>

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  HeddleModule* module = NULL;
  puts(heddle_module_load(argv[1], &module) == HEDDLE_OK ? "loaded" : heddle_last_error());
  heddle_module_free(module);
  return 0;
}
