"""The table in which a notebook shows an array or a dataset."""

import html

_LEFT = ' style="text-align: left; vertical-align: top"'


def html_table(title: str, rows: list[tuple[str, str]]) -> str:
    """The title is text. The cells are HTML, so the caller escapes any text in them."""
    cells = "".join(f"<tr><td{_LEFT}>{a}</td><td{_LEFT}>{b}</td></tr>" for a, b in rows)
    head = f'<tr><th colspan="2"{_LEFT}>{html.escape(title)}</th></tr>' if title else ""
    return f"<table>{head}{cells}</table>"
