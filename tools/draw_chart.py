"""Draws docs/performance.svg from the ratios in the tables of docs/performance.md."""

import math
import pathlib
import re
from html import escape

DOCS = pathlib.Path(__file__).resolve().parents[1] / "docs"
PEERS = re.compile(
    r"tf\.data|(tuned )?Grain( with \w+)?|DALI|TensorStore|zarrs|Orbax|safetensors|PyTorch|Pillow"
    r"|tifffile|zarr-python"
)
TICKS = (1, 2, 5, 10, 20, 50, 100, 200, 500)
WIDTH, ROW, ORIGIN, DECADE = 790, 17, 215, 160


def read_sections(page: str) -> dict[str, list[tuple[str, str, str]]]:
    """Under each heading, the workload, the ratio and the peer of each row that names a peer."""
    sections: dict[str, list[tuple[str, str, str]]] = {}
    heading = workload = ""
    for line in page.splitlines():
        heading = line[3:] if line.startswith("## ") else heading
        cells = [cell.strip() for cell in line.split("|")[1:-1]]
        if len(cells) != 4:
            continue
        workload = cells[0].split("`")[1] if cells[0].startswith("`") else workload
        if (peer := PEERS.match(cells[2])) and re.fullmatch(r"[\d.]+", cells[3]):
            way = re.match(r"(native|unchanged)?", cells[1])[0]
            sections.setdefault(heading, []).append((f"{workload} {way}", cells[3], peer[0]))
    return sections


def place(ratio: float) -> int:
    return round(ORIGIN + DECADE * math.log10(ratio))


def text(x: int, y: int, words: str, style: str = "") -> str:
    return f'<text x="{x}" y="{y}"{style}>{escape(words.strip())}</text>'


def draw(page: str) -> str:
    marks, y = [], 46
    for heading, rows in read_sections(page).items():
        y += ROW + 6
        marks.append(text(10, y, heading, ' font-weight="bold"'))
        for workload, ratio, peer in rows:
            y += ROW
            left, right = sorted((ORIGIN, place(float(ratio))))
            marks += [
                text(ORIGIN - 24, y, workload, ' text-anchor="end"'),
                f'<path d="M{left} {y - 4}H{right + 1}" stroke="#b5811f" stroke-width="11"/>',
                text(right + 6, y, f"{ratio}x {peer}"),
            ]
    axis = [text(10, 20, "einkorn's rate over its peer's, on a log scale", ' font-weight="bold"')]
    for tick in TICKS:
        axis.append(f'<path d="M{place(tick)} 50V{y + 6}" stroke="#e4e4e4"/>')
        axis.append(text(place(tick), 44, f"{tick}x", ' text-anchor="middle"'))
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y + 14}" '
        'font-family="sans-serif" font-size="12" fill="#222">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        *axis,
        *marks,
        "</svg>\n",
    ]
    return "\n".join(lines)


if __name__ == "__main__":
    (DOCS / "performance.svg").write_text(draw((DOCS / "performance.md").read_text()))
