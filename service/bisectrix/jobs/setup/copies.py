"""Leaves out a copy of the package that lies beside the script, and would hide every release."""

from bisectrix.inputs.script.header import merge_header
from bisectrix.inputs.script.read import read_script
from bisectrix.knowledge.names import distribution_of, well_known
from bisectrix.model.request import JobRequest


def without_copies(request: JobRequest) -> tuple[JobRequest, list[str]]:
    """Also gives notes for the submitter."""
    names = request.file_names
    tops = {name.removesuffix("/__init__.py").removesuffix(".py"): name for name in names}
    modules = {top for top, name in tops.items() if top.isidentifier() and name.endswith(".py")}
    if not modules or request.nothing_to_run:
        return request, []
    if package := request.package or merge_header(request).package:
        copies = {module for module in modules if distribution_of(module) == package}
    else:
        folders = {module for module in modules if "/" in tops[module]}
        imports = {
            one.partition(".")[0] for one in read_script(_without(request, folders))[1].imports
        }
        installed = {name.partition("-")[0].lower() for name in names if ".dist-info/" in name}
        # If nothing else is imported, there is nothing else to bisect.
        copies = {
            module
            for module in folders & imports
            if imports == {module} or module.lower() in installed or _is_well_known(module)
        }
    notes = [
        f"Left out the copy of {one} beside the script, to test its releases." for one in copies
    ]
    return _without(request, copies), sorted(notes)


def _is_well_known(module: str) -> bool:
    """Less the names that people give their own folders."""
    own = ("config", "dataset", "datasets", "evaluate", "events", "schema", "tables")
    return module not in own and distribution_of(module) in well_known()


def _without(request: JobRequest, modules: set[str]) -> JobRequest:
    def is_of_a_module(path: str) -> bool:
        top = path.partition("/")[0]
        return top.removesuffix(".py") in modules or (
            top.endswith(("-info", ".libs")) and top.replace(".", "-").partition("-")[0] in modules
        )

    return request.without_files(set(filter(is_of_a_module, request.file_names)))
