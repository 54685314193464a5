"""A contest's scores as Markdown."""

import statistics
from collections.abc import Callable

from contest import Contest, Rival, Score
from reference import TOLERANCE
from rivals import Case

Row = dict[Rival, Score]


def is_ours(rival: Rival) -> bool:
    return rival.engine == "heddle"


def counts(score: Score) -> bool:
    """A wrong answer wins nothing."""
    return not score.failure and (score.error is None or score.error <= TOLERANCE)


def milliseconds(seconds: float) -> str:
    value = 1e3 * seconds
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2 if value >= 1 else 3}f}"


def against_best_peer(row: Row, ours: Rival) -> str:
    peers = [score.seconds for rival, score in row.items() if counts(score) and not is_ours(rival)]
    if not peers or not counts(row[ours]):
        return ""
    speed = round(min(peers) / row[ours].seconds, 2)
    return f"{speed:.2f}x{', a loss' if speed < 1 else ''}"


def print_table(contest: Contest, headings: list[str], describe: Callable[[Case], list[str]]) -> None:
    rivals = list(next(iter(contest.scores.values())))
    ours = [rival for rival in rivals if is_ours(rival)]
    notes: dict[str, int] = {}

    def cell(rival: Rival, row: Row) -> str:
        score = row[rival]
        if score.failure:
            what, why = score.failure
            return f"{what} [{notes.setdefault(f'{rival.label}: {why}', len(notes) + 1)}]"
        text = milliseconds(score.seconds)
        if counts(score) and score.seconds == min(other.seconds for other in row.values() if counts(other)):
            text = f"**{text}**"
        return (
            text if score.error is None else f"{text} ({score.error:.0e}{'' if counts(score) else ', wrong'})"
        )

    lines = [
        [*headings, *(rival.label for rival in rivals), *(f"{one.label} against best peer" for one in ours)]
    ]
    for case, row in contest.scores.items():
        cells = [cell(rival, row) for rival in rivals]
        lines.append([*describe(case), *cells, *(against_best_peer(row, one) for one in ours)])
    widths = [max(len(text) for text in column) for column in zip(*lines, strict=True)]
    for line in lines:
        rest = (text.rjust(width) for text, width in zip(line[1:], widths[1:], strict=True))
        print(f"| {' | '.join([line[0].ljust(widths[0]), *rest])} |")
        if line is lines[0]:
            print(f"|:{'-' * (widths[0] + 1)}|{''.join('-' * (width + 1) + ':|' for width in widths[1:])}")
    print("".join(f"\n{number}. {note}" for note, number in notes.items()), end="\n\n" if notes else "\n")


def print_means(rows: list[Row], scope: str) -> None:
    """Each of our columns against each peer, over the rows where both have a time."""
    for ours in filter(is_ours, rows[0]):
        means = []
        for peer in (rival for rival in rows[0] if not is_ours(rival)):
            speeds = [
                row[peer].seconds / row[ours].seconds
                for row in rows
                if counts(row[peer]) and counts(row[ours])
            ]
            if speeds:
                share = "" if len(speeds) == len(rows) else f"; {len(speeds)} of {len(rows)}"
                mean = statistics.geometric_mean(speeds)
                means.append(f"{mean:.2f}x {peer.label} (least {min(speeds):.2f}x{share})")
        if means:
            print(f"- {ours.label}, geometric mean {scope}: {', '.join(means)}.")


def print_versions(contest: Contest, threads: int) -> None:
    versions = {rival.engine: version for rival, version in contest.versions.items()}
    print(f"\nMilliseconds (and error), float32, {threads} threads.", end=" ")
    print(", ".join(f"{engine} {versions[engine]}" for engine in sorted(versions)))


def exit_status(contest: Contest) -> int:
    """1 if untuned Heddle fails, or if any of its answers is wrong or went unchecked."""
    for row in contest.scores.values():
        for rival, score in row.items():
            is_excused = score.failure and rival.variant
            if is_ours(rival) and not is_excused and (score.error is None or not counts(score)):
                return 1
    return 0
