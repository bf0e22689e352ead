"""Copies an example study out of the package."""

from pathlib import Path

from pymethis.errors import PymethisError, suggest
from pymethis.io.files import PathLike, replacing

_EXAMPLES = ("acb", "mating", "tracts")


def write_example(directory: PathLike, *, name: str = "acb") -> Path:
    """Write an example's study file and data into a folder.

    Args:
        directory: The folder, which is made if needed. An existing file that differs from the example's is an error.
        name: The example. "acb", the default, has real genotypes of African Caribbeans in Barbados. "tracts" has
            simulated ancestry tracts, and "mating" has tracts simulated with assortative mating and sex bias; both come
            with their true parameters, in truth.tsv.

    Returns:
        The path of the study file, to give to `run` or `read_study`.

    Example:
        >>> path = pm.write_example("barbados")
        >>> path.as_posix()
        'barbados/study.toml'
        >>> path.with_name("genotypes.bed").exists()
        True
    """
    if name not in _EXAMPLES:
        raise PymethisError(f"Unknown example {name!r}. {suggest(name, _EXAMPLES)}")
    directory = Path(directory).expanduser()
    contents = {directory / file.name: file.read_bytes() for file in Path(__file__).with_name(name).iterdir()}
    if name != "acb":
        from pymethis.examples.simulated import simulated_files

        contents |= {directory / file: text.encode() for file, text in simulated_files(name).items()}
    for path, content in contents.items():
        if path.exists() and path.read_bytes() != content:
            raise PymethisError(f"{path} exists and differs from the example's. Choose another folder, or remove it.")
    for path, content in contents.items():
        with replacing(path) as scratch:
            scratch.write_bytes(content)
    return directory / "study.toml"
