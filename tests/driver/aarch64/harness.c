// Runs a program's launches on one thread, in memory that arrives on standard input and leaves on standard
// output. It declares what it needs, so that the C library's shared objects are all that it takes to build.

long read(int file, void* to, unsigned long bytes);
long write(int file, const void* from, unsigned long bytes);
void _exit(int status);

typedef void Task(const void* closure, long index, void* scratch);

static _Alignas(64) char memory[MEMORY_BYTES];
static _Alignas(64) char scratch[1 << 24];

static int parallel_for(void* context, Task* task, const void* closure, long count, long scratch_bytes) {
  if (scratch_bytes > (long)sizeof scratch) return 1;
  for (long index = 0; index < count; ++index) task(closure, index, scratch);
  return 0;
}

static void report_bad_index(void* context, long index, long extent) { _exit(1); }

static void* context[] = {parallel_for, report_bad_index};

#define LAUNCH(kernel, ...)                                        \
  int kernel(void* const* args, const long* dims, void* context); \
  if (kernel((void*[]){__VA_ARGS__}, 0, context) != 0) _exit(1);

void _start(void) {
  for (long done = 0, more = 0; done < MEMORY_BYTES; done += more) {
    more = read(0, memory + done, MEMORY_BYTES - done);
    if (more <= 0) _exit(1);
  }
#include "launches.inc"
  _exit(write(1, memory, MEMORY_BYTES) != MEMORY_BYTES);
}
