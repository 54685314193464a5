#include "heddle/npy.h"

#include "fuzz/harness.h"

void heddle::fuzz(std::string_view input) { parse_npy(input); }
