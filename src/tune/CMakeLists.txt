find_package(SQLite3 REQUIRED)
find_package(nlohmann_json REQUIRED)

# XGBoost is opened when a session first needs it.
heddle_library(tune USES topi codegen runtime LINKS SQLite::SQLite3 nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})

# Where a program in this build finds heddle-worker. An installed one has it close by.
if(NOT SKBUILD)
  set_source_files_properties(worker_program.cpp PROPERTIES COMPILE_DEFINITIONS
                              HEDDLE_PROGRAM_FOLDER="${PROJECT_BINARY_DIR}/bin")
endif()
