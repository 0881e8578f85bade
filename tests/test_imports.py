from graphlib import TopologicalSorter

import grimp


def test_no_modules_import_each_other_in_a_circle():
    """Imports inside functions, for types alone and by a package's `__init__` all count."""
    graph = grimp.build_graph("validator", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "validator.errors" in imports["validator.cli.app"]
    TopologicalSorter(imports).prepare()  # Raises CycleError, which names the modules.
