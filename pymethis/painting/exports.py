"""Writes a painting in the formats of FLARE and of RFMix, and its posteriors as an Arrow file."""

import re
import struct
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from isal import isal_zlib
from numpy.typing import NDArray

from pymethis.io.formats.vcf import BGZF_END
from pymethis.painting.haplotypes import Haplotypes, unpack
from pymethis.painting.painted import Painting
from pymethis.painting.window_calls import ABSENT, Calls
from pymethis.parallel import map_in_threads, worker_count
from pymethis.version import __version__

type Text = NDArray[np.uint8]

_CELLS = 1 << 20  # people times sites or windows, in one piece of text
_BGZF_BYTES = 65280
_FORMATS = (
    '##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">',
    '##FORMAT=<ID=AN1,Number=1,Type=Integer,Description="Ancestry of first haplotype">',
    '##FORMAT=<ID=AN2,Number=1,Type=Integer,Description="Ancestry of second haplotype">',
)


def write_posteriors(painting: Painting, path: Path) -> None:
    step = max(_CELLS // max(own.stop - own.start for own in painting.chromosomes.values()), 1)
    people = [slice(first, first + step) for first in range(0, len(painting.names), step)]
    schema = painting.posterior_rows(next(iter(painting.chromosomes)), slice(0, 1)).schema
    with pa.ipc.new_file(str(path), schema, options=pa.ipc.IpcWriteOptions(compression="lz4")) as writer:
        for chromosome in painting.chromosomes:
            for own in people:
                writer.write_batch(painting.posterior_rows(chromosome, own))


def write_msp(painting: Painting, path: Path, *, rephase: bool) -> None:
    """A row runs from its first site up to the next row's, and the last of a chromosome to just past its last site."""
    calls, windows = _doubled(painting, rephase=rephase), painting.windows
    codes = "\t".join(f"{name}={code}" for code, name in enumerate(_plain(painting.sources)))
    columns = "".join(f"\t{name}.0\t{name}.1" for name in painting.names)
    with path.open("wb") as file:
        file.write(f"#Subpopulation order/codes: {codes}\n#chm\tspos\tepos\tsgpos\tegpos\tn snps{columns}\n".encode())
        for name, own in painting.chromosomes.items():
            rows = own.start + np.flatnonzero(np.append(True, np.diff(calls[own], axis=0).any(axis=(1, 2))))
            positions = np.append(windows["first"].to_numpy()[rows], windows["end"][own.stop - 1] + 1)
            places = np.append(windows["start_cm"].to_numpy()[rows], windows["end_cm"][own.stop - 1]).round(4)
            counts = np.add.reduceat(windows["sites"].to_numpy()[: own.stop], rows)
            heads = _joined(name, positions[:-1], positions[1:], places[:-1], places[1:], counts)
            for part in _parts(len(rows), len(painting.names)):
                file.write(_lines(heads[part], _cells(calls[rows[part]], b"", b"\t", len(painting.sources))))


def write_flare_vcf(painting: Painting, data: Haplotypes, path: Path, workers: int | None, *, rephase: bool) -> None:
    """The admixed people's genotypes with their ancestry, compressed so that tabix can index it."""
    calls, people = _doubled(painting, rephase=rephase), slice(data.members[-1][0], len(data.people))
    codes = ",".join(f"{name}={code}" for code, name in enumerate(_plain(painting.sources)))
    header = ["##fileformat=VCFv4.2", f"##source=pymethis {__version__}", *_FORMATS, f"##ANCESTRY=<{codes}>"]
    header += [f"##contig=<ID={name}>" for name in painting.chromosomes]
    header += [
        "\t".join(["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT", *painting.names]),
        "",
    ]

    def records(number: int) -> bytes:
        (sites, alleles, missing), own = data.stretch(number), data.stretch_windows[number]
        listed = pc.replace_substring(pa.array(sites["alleles"]), ",", "\t", max_replacements=1)
        names = data.windows["chromosome"][own.start], sites["position"], sites["name"]
        heads, windows = _joined(*names, listed, ".\tPASS\t.\tGT:AN1:AN2"), sites["window"].to_numpy()
        is_single = painting.calls[own.start, 1] == ABSENT
        templates, compressed = _cells(calls[own], b"\t0|0", b":", len(painting.sources)), list[bytes]()
        for part in _parts(len(sites), len(painting.names)):
            letters, cells = unpack(alleles[:, part], people) + np.uint8(ord("0")), templates[windows[part]]
            if missing[:, part].any():
                letters[unpack(missing[:, part], people).view(bool)] = ord(".")
                letters[1] = np.where(is_single, letters[0], letters[1])
            if rephase:
                letters = np.where(painting.is_swapped[own][windows[part]], letters[::-1], letters)
            cells[:, :, 1], cells[:, :, 3] = letters
            compressed += _bgzf_blocks(_lines(heads[part], cells))
        return b"".join(compressed)

    with path.open("wb") as file:
        file.writelines(_bgzf_blocks(memoryview("\n".join(header).encode())))
        for numbers in batched(range(len(data.spool)), 2 * worker_count(workers), strict=False):
            file.writelines(map_in_threads(records, numbers, workers))
        file.write(BGZF_END)


def _doubled(painting: Painting, *, rephase: bool) -> Calls:
    """The calls, with a single X written twice, as both programs have it."""
    calls = painting.repaired_calls if rephase else painting.calls
    return np.where(calls == ABSENT, calls[:, :1], calls)


def _plain(names: Iterable[str]) -> list[str]:
    return [re.sub(r"[\s,=<>]", "_", name) for name in names]


def _parts(rows: int, people: int) -> list[slice]:
    step = max(_CELLS // people, 1)
    return [slice(first, first + step) for first in range(0, rows, step)]


def _cells(calls: Calls, head: bytes, separator: bytes, sources: int) -> Text:
    """The (rows, people, bytes) text of (rows, 2, people) calls: `head`, and then each call after a `separator`."""
    width = len(str(sources - 1))
    pairs = [
        b"%s%s%0*d%s%0*d" % (head, separator, width, one, separator, width, other)
        for one, other in np.ndindex(sources, sources)
    ]
    return np.array(pairs).take(calls[:, 0].astype(np.int16) * sources + calls[:, 1])[..., None].view(np.uint8)


def _joined(*columns: str | Sequence[object] | NDArray[np.generic]) -> pa.Array:
    texts = [
        (pa.scalar(own) if isinstance(own, str) else pa.array(own)).cast(pa.large_string()) for own in (*columns, "\t")
    ]
    return pc.binary_join_element_wise(*texts)


def _lines(heads: pa.Array, cells: Text) -> memoryview:
    """Each head, followed by its row of cells and a line feed."""
    offsets = np.arange(len(cells) + 1) * cells[0].size
    bodies = pa.LargeStringArray.from_buffers(len(cells), pa.py_buffer(offsets), pa.py_buffer(cells))
    lines = pc.binary_join_element_wise(heads, bodies, pa.scalar("\n", bodies.type), pa.scalar("", bodies.type))
    lines = lines.combine_chunks() if isinstance(lines, pa.ChunkedArray) else lines
    return memoryview(lines.buffers()[2])[: pc.sum(pc.binary_length(lines)).as_py()]


def _bgzf_blocks(text: memoryview) -> Iterator[bytes]:
    """Compress text as bgzip does: in gzip members that each state their own size."""
    for start in range(0, len(text), _BGZF_BYTES):
        part = text[start : start + _BGZF_BYTES]
        deflated = isal_zlib.compress(part, 1, wbits=-15)
        yield (
            BGZF_END[:16]
            + struct.pack("<H", len(deflated) + 25)
            + deflated
            + struct.pack("<II", isal_zlib.crc32(part), len(part))
        )
