#pragma once

#include "importer/file.h"

/// What can be checked and arranged from names alone, before any type is known.
namespace heddle::importer {

/// The file's graph with each call of a model-local function replaced by its body.
FileGraph inline_functions(File file);

/// Puts each node after those that it reads, in subgraphs too, and otherwise keeps their order. Throws on a
/// cycle, or on a value that is defined twice or never.
void sort_nodes(FileGraph& graph);

/// Drops the nodes, weights and inputs that no output needs. The nodes must be sorted.
void remove_unneeded(FileGraph& graph);

/// Throws one error that lists every operator that is not supported.
void require_supported_operators(const FileGraph& graph);

/// The inputs whose contents some operator needs at compile time. The nodes must be sorted.
std::vector<std::string> find_shape_deciding_inputs(const FileGraph& graph);

}  // namespace heddle::importer
