find_package(nlohmann_json REQUIRED)

heddle_library(driver USES runtime importer memory codegen emulator tune LINKS nlohmann_json::nlohmann_json)
# The compile cache knows a build of the compiler by this digest, and reads every weight, in every kind of build.
target_link_options(heddle_driver INTERFACE LINKER:--build-id)
set_source_files_properties(cache/hasher.cpp PROPERTIES COMPILE_OPTIONS -O2)
add_library(Heddle::compiler ALIAS heddle_driver)
