#include <Python.h>

/// Python leaves much of its memory for the system to free.
extern "C" int __lsan_is_turned_off() { return 1; }

int main(int argc, char** argv) { return Py_BytesMain(argc, argv); }
