#include <heddle/heddle.h>

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  heddle::CompileOptions options;
  options.tuning_db = "own.db";
  heddle::TuneOptions tuning;
  tuning.budget_seconds = 1;
  heddle::tune(argv[1], options, tuning);
  heddle::compile(argv[1], options).save(argv[2]);
}
