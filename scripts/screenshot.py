"""Runs the TUI in tmux, presses some keys, and prints the screen as SVG.

scripts/screenshot.py 'tracecap tui DIR' [KEY...] >docs/tui.svg
"""

import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from html import escape

COLUMNS, ROWS, WIDE, HIGH = 100, 14, 9, 18
PAPER, INK = "#1c1e26", "#d8dbe2"
COLOURS = ["#000", "#e5534b", "#57ab5a", "#c9a227", "#4a8fe7", "#c678dd", "#56b6c2", INK]
SHADES = {"░": 0.35, "▒": 0.6, "▓": 0.8}


def capture(command: str, keys: list[str]) -> str:
    with tempfile.TemporaryDirectory() as folder:

        def tmux(*words: str) -> str:
            return subprocess.check_output(
                ["tmux", "-u", "-f", "/dev/null", "-S", f"{folder}/s", *words], text=True
            )

        tmux("new-session", "-d", "-x", str(COLUMNS), "-y", str(ROWS), f"LANG=C.UTF-8 {command}")
        for key in ["", *keys]:
            tmux("send-keys", key)
            time.sleep(0.2)
            while "working..." in (screen := tmux("capture-pane", "-peN")) or not screen.strip():
                time.sleep(0.1)
        tmux("kill-server")
        return screen


def shapes(screen: str) -> Iterator[str]:
    ink, paper, modes = INK, PAPER, set[int]()
    for y, line in enumerate(screen.splitlines()):
        x = 0
        for codes, letter in re.findall(r"\x1b\[([\d;]*)m|(.)", line):
            for code in map(int, re.sub(r"([34])8;5;(\d)\b", r"\1\2", codes).split(";") if codes else []):
                ink = COLOURS[code - 30] if 30 <= code <= 37 else INK if code in (0, 39) else ink
                paper = COLOURS[code - 40] if 40 <= code <= 47 else PAPER if code in (0, 49) else paper
                modes = modes | {code} if code else set()
            if letter:
                yield from cell(
                    x * WIDE, y * HIGH, letter, *((paper, ink) if 7 in modes else (ink, paper)), modes
                )
                x += 1


def cell(x: int, y: int, letter: str, ink: str, paper: str, modes: set[int]) -> Iterator[str]:
    """Blocks are drawn as shapes, so that they join up in any font."""
    eighths = 8 if letter in SHADES else "▁▂▃▄▅▆▇█".find(letter) + 1
    if paper != PAPER:
        yield f'<path d="M{x} {y}h{WIDE}v{HIGH}h-{WIDE}" fill="{paper}"/>'
    if eighths:
        shade = SHADES.get(letter, 1)
        yield f'<path d="M{x} {y + HIGH}h{WIDE}v-{HIGH * eighths / 8}h-{WIDE}" fill="{ink}" opacity="{shade}"/>'
    elif letter != " ":
        style = (
            ' font-weight="bold"' * (1 in modes)
            + ' opacity=".6"' * (2 in modes)
            + f' fill="{ink}"' * (ink != INK)
        )
        yield f'<text x="{x}" y="{y + 14}"{style}>{escape(letter)}</text>'


if __name__ == "__main__":
    width, height = COLUMNS * WIDE + 16, ROWS * HIGH + 16
    print(
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="-8 -8 {width} {height}" width="{width}" fill="{INK}"',
        'font-family="monospace" font-size="15" shape-rendering="crispEdges">',
        f'<rect x="-8" y="-8" width="{width}" height="{height}" fill="{PAPER}"/>',
        *shapes(capture(sys.argv[1], sys.argv[2:])),
        "</svg>",
    )
