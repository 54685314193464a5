heddle_library(driver USES runtime importer memory codegen emulator tune)
add_library(Heddle::compiler ALIAS heddle_driver)
