set(HEDDLE_SANITIZE "" CACHE STRING "What Clang's -fsanitize takes, such as address,undefined")

if(HEDDLE_SANITIZE)
  # Generated kernels carry no type signature for the check of indirect calls to read.
  add_compile_options(-fsanitize=${HEDDLE_SANITIZE} -fno-sanitize=function -fno-sanitize-recover=all
                      -fno-omit-frame-pointer -gline-tables-only)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${HEDDLE_SANITIZE})
endif()
