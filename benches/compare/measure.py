"""Times sortless beside its peers, checks that their answers agree, and prints a Markdown table."""

import argparse
import math
import statistics
import sys
from dataclasses import dataclass
from pathlib import Path

import chart
import jobs
import jvm
import sweep
import sweep_files
from engines import THREADS, Engine, Outcome, Rows, Workload

SUITES = {
    "jobs": jobs.WORKLOADS,
    "sweep": sweep.WORKLOADS | sweep_files.WORKLOADS,
    "jvm": jobs.JVM_WORKLOADS,
    "spark": jvm.ON_EXECUTORS,
}
RSS_ALLOWANCE_MIB = 32


def same_cell(got: object, want: object) -> bool:
    if str(got) == str(want):
        return True
    try:
        a, b = float(str(got)), float(str(want))
    except ValueError:
        return False
    if isinstance(want, float):  # sums differ in their last bits, and large ones may be printed to the cent
        return math.isclose(a, b, rel_tol=1e-7, abs_tol=0.006 if abs(b) > 1 else 0)
    return a == b and abs(b) < 2**53


def same(got: Rows, want: Rows) -> bool:
    return len(got) == len(want) and all(len(g) == len(w) and all(map(same_cell, g, w)) for g, w in zip(got, want))


@dataclass
class Result:
    peers: dict[str, Outcome]
    ours: Outcome
    by_hand: Outcome | None
    one_thread: Outcome | None

    def ratio(self) -> float:
        return min(peer.seconds for peer in self.peers.values()) / self.ours.seconds

    def cells(self) -> list[str]:
        ours, peers = self.ours.seconds, sorted(self.peers.items(), key=lambda peer: peer[1].seconds)
        cells = [", ".join(f"{name} {peer.seconds:.3g}" for name, peer in peers), f"{ours:.3g}", f"{self.ratio():.2f}"]
        cells += [f"{self.ours.peak_mib:.0f}", f"{self.by_hand.seconds:.3g}" if self.by_hand else ""]
        if self.one_thread:
            # Amdahl's law, solved for the serial share. Whatever else does not scale counts as serial too.
            gain = self.one_thread.seconds / ours
            cells += [f"{gain:.2f}", f"{max(0, (THREADS / gain - 1) / max(1, THREADS - 1)):.0%}"]
        return cells


def compare(name: str, work: Workload, options: argparse.Namespace) -> Result:
    answers: list[Rows] = []

    def run(engine_name: str, engine: Engine) -> Outcome:
        outcome = engine(options.runs)
        answers.append(work.digest() if work.digest else outcome.rows)
        if not same(answers[-1], answers[0]):
            sys.exit(f"{name}: {engine_name} gave {answers[-1][:3]}, and the first peer {answers[0][:3]}")
        return outcome

    result = Result(
        {peer: run(peer, engine) for peer, engine in work.peers.items()},
        run("sortless", work.ours(THREADS)),
        run("the version by hand", work.by_hand) if work.by_hand else None,
        run("one thread", work.ours(1)) if options.scaling else None,
    )
    if work.budget_mib and result.ours.peak_mib > work.budget_mib + RSS_ALLOWANCE_MIB:
        sys.exit(f"{name}: sortless took {result.ours.peak_mib:.0f} MiB")
    return result


def main() -> None:
    parser = argparse.ArgumentParser(prog="benches/compare/run", description=__doc__)
    parser.add_argument("suite", nargs="?", choices=SUITES, default="jobs")
    parser.add_argument("names", nargs="*", help="run only the workloads whose names contain one of these")
    parser.add_argument("--runs", type=int, default=3, help="timed runs after the warm-up")
    parser.add_argument("--scaling", action="store_true", help="time sortless on one thread too")
    parser.add_argument("--chart", type=Path, help="draw the ratios in this SVG file")
    options = parser.parse_args()
    chosen = {
        name: make
        for name, make in SUITES[options.suite].items()
        if any(part in name for part in options.names or [""])
    }
    if not chosen:
        parser.error(f"the workloads are: {'; '.join(SUITES[options.suite])}")

    header = [
        "Workload",
        "Peers",
        "sortless",
        "Ratio",
        "Peak MiB",
        "By hand",
        *["Gain over one thread", "Serial share"] * options.scaling,
    ]
    print(f"| {' | '.join(header)} |\n{'|---' * len(header)}|")
    ratios = {}
    for name, make in chosen.items():
        result = compare(name, make(), options)
        ratios[name] = result.ratio()
        print(f"| {' | '.join([name, *result.cells()])} |", flush=True)
    print(f"\nThe geometric mean is {statistics.geometric_mean(ratios.values()):.2f}. The worst are:")
    print(", ".join(f"{name} {ratios[name]:.2f}" for name in sorted(ratios, key=ratios.__getitem__)[:10]))
    if options.chart:
        chart.draw(ratios, options.chart)


if __name__ == "__main__":
    main()
