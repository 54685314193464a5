# What a wheel holds beside its Python: the extension, two programs, and every library that they need other than
# those of the C and C++ languages.
install(TARGETS heddle_python heddle-worker RUNTIME_DEPENDENCY_SET needed LIBRARY DESTINATION heddle
                                                                          RUNTIME DESTINATION heddle)
install(TARGETS heddle-run RUNTIME_DEPENDENCY_SET needed RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR})
install(RUNTIME_DEPENDENCY_SET needed PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|gcc_s|stdc\\+\\+)\\.so"
        LIBRARY DESTINATION heddle/lib)

# A wheel cannot hold links, so each library is kept once, under the name that it is loaded by.
install(CODE [[
  file(GLOB entries "${CMAKE_INSTALL_PREFIX}/heddle/lib/*")
  foreach(entry ${entries})
    if(IS_SYMLINK "${entry}")
      file(REAL_PATH "${entry}" library)
      file(RENAME "${library}" "${entry}")
    endif()
  endforeach()
]])

# RPATH, unlike RUNPATH, also serves the libraries' own needs.
foreach(target heddle_python heddle-worker heddle-run)
  target_link_options(${target} PRIVATE LINKER:--disable-new-dtags)
endforeach()
set_target_properties(heddle_python heddle-worker PROPERTIES INSTALL_RPATH $ORIGIN/lib)

# From the folder of commands to that of packages, in each layout that pip installs to.
find_package(Python REQUIRED COMPONENTS Interpreter)
set(python python${Python_VERSION_MAJOR}.${Python_VERSION_MINOR})
set(package_folders lib/${python}/site-packages lib64/${python}/site-packages lib/${python}/dist-packages .)
list(TRANSFORM package_folders REPLACE ".+" "$ORIGIN/../\\0/heddle/lib")
set_target_properties(heddle-run PROPERTIES INSTALL_RPATH "${package_folders}")
