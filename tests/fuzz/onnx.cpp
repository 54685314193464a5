#include "fuzz/harness.h"
#include "importer/model.h"
#include "relay/printer.h"

void heddle::fuzz(std::string_view input) { relay::to_text(importer::Model::parse(input).to_graph({})); }
