"""Input files, made once and kept under COMPARE_HOME."""

import os
import shutil
import subprocess
import tarfile
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import numpy.typing as npt
import polars as pl

HOME = Path(os.environ["COMPARE_HOME"])
SEED = int(os.environ.get("COMPARE_SEED", "1"))
Integers = npt.NDArray[np.integer]
Keys = Callable[[np.random.Generator], Integers]


def cached(name: str, make: Callable[[Path], object]) -> Path:
    path = HOME / name
    if not path.exists():
        partial = HOME / f"{name}.partial"
        shutil.rmtree(partial, ignore_errors=True)
        make(partial)
        partial.rename(path)
    return path


def scatter(ids: Integers) -> npt.NDArray[np.uint64]:
    """Spreads small ids over all 64 bits, one to one, so no engine can index by them."""
    x = ids.astype(np.uint64) + np.uint64(SEED)
    for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        x *= np.uint64(multiplier)
        x ^= x >> np.uint64(29)
    return x


def pairs(name: str, keys: Keys) -> Path:
    """Little-endian (u64 key, u64 value) records, with values below 2^30."""

    def make(path: Path) -> None:
        rng = np.random.default_rng([SEED, *name.encode()])
        k = keys(rng).astype(np.uint64)
        np.column_stack([k, rng.integers(0, 1 << 30, len(k), np.uint64)]).tofile(path)

    return cached(f"{name}.{SEED}.pairs", make)


def text() -> Path:
    """The first 500 MB of plain UTF-8 files in Debian's Linux 6.1 source."""

    def make(path: Path) -> None:
        with tempfile.TemporaryDirectory(dir=HOME) as work, path.open("wb") as out:
            unpack = "apt-get -qq download linux-source-6.1 && dpkg -x *.deb ."
            subprocess.run(unpack, shell=True, cwd=work, check=True)
            with tarfile.open(f"{work}/usr/src/linux-source-6.1.tar.xz", "r|xz") as tar:
                for member in tar:
                    if member.isfile() and "asic_reg" not in member.name and (content := tar.extractfile(member)):
                        out.write(plain(content.read()))
                    if out.tell() > 500_000_000:
                        return

    return cached("text.txt", make)


def plain(content: bytes) -> bytes:
    """The content, or nothing if the peers' CSV readers could not take it as lines."""
    try:
        content.decode()
    except UnicodeDecodeError:
        return b""
    if any(c in content for c in b"\0\x01\x0b\x0c\r"):
        return b""
    return content if content.endswith(b"\n") else content + b"\n"


def tpch(scale: float) -> Path:
    def make(path: Path) -> None:
        subprocess.run(["tpchgen-cli", "csv", "-s", str(scale), f"--output-dir={path}"], check=True)

    return cached(f"tpch-{scale}", make)


def graph(pages: int, links: int) -> Path:
    """A `source target` line per link. In-degrees are skewed, and a tenth of pages link nowhere."""

    def make(path: Path) -> None:
        rng = np.random.default_rng(SEED)
        ids = scatter(np.arange(pages)) >> np.uint64(24)
        source = ids[rng.permutation(pages)[rng.integers(0, pages * 9 // 10, links)]]
        target = ids[(rng.random(links) ** 3 * pages).astype(np.int64)]
        pl.DataFrame({"s": source, "t": target}).write_csv(path, separator=" ", include_header=False)

    return cached(f"graph-{pages}-{links}.{SEED}.txt", make)
