"""Imports run one way between modules too, counting those in functions and those for typing."""

from graphlib import TopologicalSorter

import grimp

# GE's API fixes these modules, and their classes name each other in their signatures.
ALLOWED = {
    ("ge_mlir.cann.es.tensor_holder", "ge_mlir.cann.es.graph_builder"),
    ("ge_mlir.cann.es.tensor_like", "ge_mlir.cann.es.tensor_holder"),
}


def test_no_modules_import_each_other():
    graph = grimp.build_graph("ge_mlir", cache_dir=None)
    for importer, imported in ALLOWED:
        graph.remove_import(importer=importer, imported=imported)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    TopologicalSorter(imports).prepare()  # its error lists the modules of a cycle
