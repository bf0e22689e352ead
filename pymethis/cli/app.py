"""The command-line application, to which the other modules add their commands."""

from typing import Annotated

from cyclopts import App, Parameter

import pymethis as pm

app = App(
    name="pymethis",
    help="Find how an admixed population came to be, from its genotypes and those of its sources.",
    version=pm.__version__,
    default_parameter=Parameter(negative=()),
    help_format="plaintext",
)

type Names = Annotated[list[str], Parameter(consume_multiple=True)]


def named_groups(texts: list[str]) -> dict[str, list[str]]:
    """Parse arguments of the form NAME=MEMBER,MEMBER. A bare NAME is its own only member."""
    return {text.partition("=")[0]: text.partition("=")[2].split(",") if "=" in text else [text] for text in texts}
