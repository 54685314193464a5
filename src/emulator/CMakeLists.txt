find_package(LLVM 22.1 REQUIRED CONFIG HINTS /usr/lib/llvm-22)

set(core_sources copies.cpp float_operations.cpp integer_operations.cpp findings.cpp machine.cpp matrices.cpp
                 memory.cpp memory_access.cpp races.cpp traffic.cpp)
heddle_library(emulator USES runtime LINKS LLVM)
target_include_directories(heddle_emulator SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
target_link_options(heddle_emulator INTERFACE LINKER:-u,heddle_emulator_is_registered)
# Whole models run through the core, in every kind of build. It must round exactly as each instruction says.
set_source_files_properties(${core_sources} PROPERTIES COMPILE_OPTIONS "-O2;-ffp-contract=off;-fno-math-errno")
