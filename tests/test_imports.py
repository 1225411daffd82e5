"""What the package imports: of itself, of other packages, and when."""

import ast
import graphlib
import os
import re
import subprocess
import sys
import tomllib
from functools import cache
from importlib.metadata import packages_distributions
from pathlib import Path

ROOT = Path(__file__).parents[1]
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in sorted((ROOT / "stanwrap").rglob("*.py"))
}


@cache
def syntax(module):
    return list(ast.walk(ast.parse(MODULES[module].read_text(encoding="utf-8"))))


def imported_by(module):
    """By its local name, each thing's full one. Imports in functions and for types count too."""
    for node in syntax(module):
        if isinstance(node, ast.Import):
            yield from ((alias.asname or alias.name, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{module} has a relative import"
            yield from ((a.asname or a.name, f"{node.module}.{a.name}") for a in node.names)


def internal(module):
    names = (name for _, name in imported_by(module) if name.split(".")[0] == "stanwrap")
    return {name if name in MODULES else name.rpartition(".")[0] for name in names}


def external(module):
    return [pair for pair in imported_by(module) if pair[1].split(".")[0] != "stanwrap"]


def place(module):
    return [*module.split("."), "__init__"][1]


def layers():
    """The row of each place in the table of docs/architecture.md."""
    page = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    section = page.split("## Layers")[1].split("\n## ")[0]
    cells = re.findall(r"^\| (`.*?) \|", section, re.M)
    return {name: row for row, cell in enumerate(cells) for name in re.findall(r"`(\w+)", cell)}


def is_private(dotted):
    return any(part.startswith("_") and not part.endswith("__") for part in dotted.split("."))


def test_the_table_of_layers_names_every_place():
    assert set(layers()) == set(map(place, MODULES))


def test_no_layer_imports_a_later_one():
    row = layers()
    upwards = [(a, b) for a in MODULES for b in internal(a) if row[place(b)] > row[place(a)]]
    assert upwards == []


def test_no_modules_import_each_other_in_a_circle():
    graphlib.TopologicalSorter({module: internal(module) for module in MODULES}).prepare()


def test_no_places_import_each_other_in_a_circle():
    needs = {place(module): set() for module in MODULES}
    for module in MODULES:
        needs[place(module)] |= set(map(place, internal(module))) - {place(module)}
    graphlib.TopologicalSorter(needs).prepare()


def test_every_package_that_is_imported_is_declared():
    def normal(name):
        return re.sub(r"[-_.]+", "-", re.match(r"[\w.-]+", name)[0]).lower()

    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    groups = (project["dependencies"], *project["optional-dependencies"].values())
    declared = {normal(requirement) for group in groups for requirement in group}
    packages = {name.split(".")[0] for module in MODULES for _, name in external(module)}
    providers = packages_distributions()
    undeclared = {
        package
        for package in packages - sys.stdlib_module_names
        if declared.isdisjoint(map(normal, providers.get(package, [package])))
    }
    assert undeclared == set()


def test_no_private_name_of_another_package_is_used():
    private = []
    for module in MODULES:
        names = external(module)
        private += [(module, name) for _, name in names if is_private(name)]
        roots = {local.split(".")[0] for local, _ in names}
        for node in syntax(module):
            if isinstance(node, ast.Attribute) and is_private(node.attr):
                dotted = ast.unparse(node)
                if re.fullmatch(r"[\w.]+", dotted) and dotted.split(".")[0] in roots:
                    private.append((module, dotted))
    assert [pair for pair in private if pair[1] != "os._exit"] == []  # documented, despite its name


def loaded_by(code, **environment):
    code += "\nimport sys; print('MODULES', *sys.modules)"
    printed = subprocess.check_output(
        [sys.executable, "-c", code], env=os.environ | environment, text=True, cwd=ROOT
    )
    return set(printed.split("MODULES")[1].split())


def test_importing_loads_nothing_heavy_and_installs_nothing(tmp_path):
    loaded = loaded_by("from stanwrap import *", STANWRAP_CACHE=str(tmp_path / "cache"))
    assert "stanwrap.api.result" in loaded
    assert not loaded & {"arviz", "matplotlib", "rattler", "cmdstanpy"}
    assert not (tmp_path / "cache").exists()


def test_a_paired_test_loads_only_what_it_needs():
    """Together these would take longer to import than all the rest takes to run."""
    command = "test data/sleep.csv --outcome extra --subject ID --within group --seed 1"
    loaded = loaded_by(f"from stanwrap.cli.main import main; assert not main({command.split()})")
    assert "cmdstanpy" in loaded
    heavy = {f"scipy.{part}" for part in ("stats", "optimize", "integrate", "interpolate")}
    heavy |= {"arviz_base", "arviz_stats", "matplotlib", "docx", "h5py", "loky", "python_calamine"}
    assert loaded & heavy == set()
