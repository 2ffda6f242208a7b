"""Rates and ratios as a Markdown table."""

from collections.abc import Mapping

from benchmarks.workload import Target, Workload

HEADER = ("Workload", "Contender", "Per second", "Ratio", "Target")
GROWTH_HEADER = ("Workload", "Contender", "Rate, grown / usual", "MiB, usual", "MiB, grown")


def judge(target: Target, rates: Mapping[str, float]) -> tuple[str, str]:
    """Returns the cells for the ratio and for the target."""
    if not all(name in rates for name in (target.contender, *target.peers)):
        return "", "not measured"
    peer = max(target.peers, key=rates.__getitem__, default=None)
    ratio = rates[target.contender] / (rates[peer] if peer else 1)
    verdict = "met" if ratio >= target.factor else "MISSED"
    if peer is None:
        return "", f"{target.factor:.3g} a second: {verdict}"
    return f"{ratio:.2f}x {peer}", f"{target.factor:.3g}x: {verdict}"


def rows_of(workload: Workload, rates: Mapping[str, float]) -> list[tuple[str, ...]]:
    rows = []
    for name, rate in rates.items():
        cells = [judge(target, rates) for target in workload.targets if target.contender == name]
        number = f"{rate:,.0f}" if rate >= 100 else f"{rate:.2f}"
        lead = (workload.name, name, f"{number} {workload.unit}")
        for more in cells or [("", "")]:
            rows.append(lead + more)
            lead = ("", "", "")
    return rows


def format_table(header: tuple[str, ...], rows: list[tuple[str, ...]]) -> str:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = [header, tuple("-" * width for width in widths), *rows]
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)
