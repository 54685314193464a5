# heddle_tutorial(<name> [arguments for its test])
function(heddle_tutorial name)
  string(REPLACE _ - target tutorial-${name})
  add_executable(${target} ${name}.cpp)
  target_link_libraries(${target} PRIVATE Heddle::compiler)
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  heddle_enable_warnings(${target})
  add_test(NAME tutorial.${name} COMMAND ${target} ${ARGN})
endfunction()

heddle_tutorial(matmul 203)  # A size that no tile or vector divides.
heddle_tutorial(warp_softmax)
heddle_tutorial(tensor_cores)
