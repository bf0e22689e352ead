"""The `pymethis` command."""

import gc
import io
import signal
import sys
import warnings
from typing import Any

from pymethis.cli import dating_commands, methis_commands, study_commands, table_commands  # noqa: F401  (importing them adds their commands)
from pymethis.cli.app import app
from pymethis.errors import PymethisError, PymethisWarning


def main() -> None:
    gc.set_threshold(50_000)  # importing the libraries makes many objects and no garbage
    standard = warnings.formatwarning

    def plain(message: Warning | str, category: type[Warning], *place: Any, **more: Any) -> str:
        ours = issubclass(category, PymethisWarning)
        return f"Warning: {message}\n" if ours else standard(message, category, *place, **more)

    warnings.formatwarning = plain
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that the terminal cannot show is no failure
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a cluster's time limit saves the work, as Ctrl-C does
    try:
        app(sys.argv[1:])
    except (PymethisError, OSError) as error:
        sys.exit(f"Error: {error}")
    except MemoryError:
        sys.exit("Error: out of memory. Use fewer workers, loci or simulations.")
    finally:
        gc.freeze()  # so that Python exits without a last, slow garbage collection
