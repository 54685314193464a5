# ONNX's package expects Protobuf to be found first.
find_package(Protobuf REQUIRED)
find_package(ONNX REQUIRED)

heddle_library(importer USES relay LINKS onnx_proto)
