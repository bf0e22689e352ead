"""What repeats an analysis: its command, and checksums of the files that it read."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Repetition:
    """`arguments` are the command's, without its output. Paths are as they were given."""

    arguments: Sequence[object]
    checksums: Mapping[Path, str]

    @property
    def command(self) -> str:
        return shlex.join(["pymethis", *map(str, self.arguments), "--out", "repeated"])

    @property
    def script(self) -> str:
        """For a shell: it checks the files, and then runs the command."""
        lines = []
        for path, checksum in self.checksums.items():
            name = str(path).translate({ord("\\"): r"\\", ord("\n"): r"\n", ord("\r"): r"\r"})
            lines.append(f"{'\\' * (name != str(path))}{checksum}  {name}")  # sha256sum's mark for an escaped name
        return "\n".join(["sha256sum --check --quiet <<'END' &&", *lines, "END", self.command])

    def to_dict(self) -> dict[str, object]:
        return {"command": self.command, "sha256": {str(path): found for path, found in self.checksums.items()}}
