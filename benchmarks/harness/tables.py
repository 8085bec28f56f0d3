"""A summary as Markdown, aligned so that it also reads in a terminal."""

import statistics
from collections.abc import Iterable, Sequence
from operator import attrgetter

from harness.machine import COPY, FMA, READ
from harness.report import SUBJECT, number
from harness.summary import Mean, Series, Summary, mean
from peers import CACHING, PEERS, TITLES


def markdown(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Nothing, if there are no rows."""
    lines = [header, *rows]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    text = "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
    return f"{title}\n\n{text}" if len(lines) > 2 else ""


def quotient(top: float | None, bottom: float | None) -> float | None:
    return top / bottom if top is not None and bottom else None


def time_of(series: Series, peer: str, scale: float = 1.0) -> str:
    failure = series.failure(peer)
    return failure.status if failure else number(quotient(series.figure(peer), scale))


def best_of(series: Series) -> str:
    return TITLES[best] if (best := series.best()) else "-"


def peers_of(summary: Summary) -> list[str]:
    return [peer for peer in PEERS if any(series.cells(peer) for series in summary.programs)]


def heading(summary: Summary) -> str:
    versions = ", ".join(f"{TITLES[peer]} {version}" for peer, version in summary.versions.items())
    runs = "One run" if len(summary.runs) == 1 else f"Medians of {len(summary.runs)} runs"
    return f"{runs} on {summary.machine}.\n{versions}".rstrip()


def limits(summary: Summary) -> str:
    counts = sorted({1, summary.threads})
    rows = [[name, *(number(summary.limit(name, count)) for count in counts)] for name in (FMA, READ, COPY)]
    header = ["Threads", *map(str, counts)]
    return markdown("The machine's limits.", header, rows if summary.limit(FMA, 1) else [])


def times(summary: Summary) -> str:
    def row(series: Series) -> list[str]:
        unit, scale = (" (µs)", 1e-3) if (series.figure(SUBJECT) or 1) < 0.01 else ("", 1.0)
        figures = [time_of(series, peer, scale) for peer in peers]
        return [series.group, series.name + unit, *figures, best_of(series), number(series.ratio())]

    peers = peers_of(summary)
    header = ["Group", "Program", *map(TITLES.__getitem__, peers), "Best peer", "Best / mlc"]
    return markdown("Milliseconds for one call. Above 1, mlc is the fastest.", header, map(row, summary.programs))


def means(summary: Summary) -> str:
    def figure(found: Mean | None, total: int) -> str:
        if found is None:
            return "-"
        return number(found.value) + (f" ({found.count})" if found.count < total else "")

    def row(group: str, members: Sequence[Series]) -> list[str]:
        best = mean(members)
        spread = f"{number(min(best.by_run))} to {number(max(best.by_run))}" if best and len(best.by_run) > 1 else "-"
        others = [figure(mean(members, peer), len(members)) for peer in peers]
        return [group, str(len(members)), figure(best, len(members)), spread, *others]

    peers = [peer for peer in peers_of(summary) if peer != SUBJECT]
    for_all_peers = [series for group, each in summary.groups.items() if group != "vmap" for series in each]
    whole = "all but vmap" if "vmap" in summary.groups else "all"  # those programs suit mlc's own vmap
    groups = summary.groups | ({whole: for_all_peers} if len(summary.groups) > 1 else {})
    header = ["Group", "Programs", "Best peer", "Its range over the runs", *map(TITLES.__getitem__, peers)]
    title = "Geometric means of peer / mlc. Brackets count the programs where a mean does not cover them all."
    return markdown(title, header, (row(group, members) for group, members in groups.items() if mean(members)))


def losses(summary: Summary) -> str:
    lost = [series for series in (*summary.programs, *summary.models) if (series.ratio() or 1) < 1]
    lost.sort(key=lambda series: series.ratio() or 0)
    rows = ([series.name, best_of(series), number(series.ratio())] for series in lost)
    return markdown("Where mlc loses.", ["Program", "To", "Best / mlc"], rows)


def throughput(summary: Summary) -> str:
    def rate(series: Series, peer: str | None) -> list[str]:
        flops_per_ms = quotient(series.fact("flops"), series.figure(peer) if peer else None)
        share = quotient(gflops := quotient(flops_per_ms, 1e6), summary.limit(FMA, summary.threads))
        return [number(gflops), f"{share:.0%}" if share else "-"]

    counted = [series for series in summary.programs if series.fact("flops")]
    rows = ([series.name, *rate(series, SUBJECT), *rate(series, series.best())] for series in counted)
    header = ["Program", "mlc", "Share of the peak", "Best peer", "Share of the peak"]
    return markdown("GFLOP/s in the matrix products and convolutions.", header, rows)


def first_calls(summary: Summary) -> str:
    def row(peer: str) -> list[str]:
        theirs, ours = zip(*summary.first_calls(peer), strict=True)
        medians = statistics.median(theirs), statistics.median(ours)
        figures = (*medians, quotient(*medians), max(theirs), max(ours))
        return [TITLES[peer], str(len(ours)), *map(number, figures)]

    compilers = [peer for peer in PEERS if peer not in ("numpy", "torch", SUBJECT, *CACHING)]
    header = ["Peer", "Programs", "Its median", "mlc's median", "Peer / mlc", "Its longest", "mlc's longest"]
    title = "Milliseconds for the first call, which traces, compiles and runs, with no cache."
    return markdown(title, header, (row(peer) for peer in compilers if summary.first_calls(peer)))


def models(summary: Summary) -> str:
    def row(series: Series) -> list[str]:
        best = series.best()
        theirs = time_of(series, best) if best else "-"
        return [series.name, best_of(series), theirs, time_of(series, SUBJECT), number(series.ratio())]

    header = ["Model", "Runtime", "Its time", "mlc", "Runtime / mlc"]
    return markdown("Milliseconds for one call of a model.", header, map(row, summary.models))


def model_costs(summary: Summary) -> str:
    def row(series: Series) -> list[str]:
        cold = [series.figure(SUBJECT, attrgetter(name)) for name in ("first_call_ms", "compile_ms")]
        seconds = [quotient(ms, 1e3) for ms in (*cold, series.fact("cached_ms"), series.fact("cached_compile_ms"))]
        added, size = series.figure(SUBJECT, lambda cell: cell.mb), series.fact("file_mb") or 0
        peak = None if added is None else max(0, added - (series.fact("bare_mb") or 0))
        return [series.name, *map(number, (*seconds, size, peak, quotient(peak, size) if size >= 1 else None))]

    header = ["Model", "Cold", "Of it, compiling", "Cached", "Of it, compiling", "File, MB", "Peak, MB", "Peak / file"]
    title = (
        "Seconds for a new process to load, compile and call a model, on an empty cache and on a full one.\n"
        "The peak memory is that of the first, beyond a process that has compiled a tiny program."
    )
    return markdown(title, header, (row(series) for series in summary.models if series.figure(SUBJECT)))


def scaling(summary: Summary) -> str:
    def row(small: Series, large: Series) -> list[str]:
        peaks = [series.figure(SUBJECT, lambda cell: cell.mb) for series in (small, large)]
        return [
            small.name.removesuffix("_x1"),
            *(time_of(series, SUBJECT) for series in (small, large)),
            number(quotient(large.figure(SUBJECT), small.figure(SUBJECT))),
            f"{large.fact('work'):g}",
            *map(number, (*peaks, large.fact("data_mb"))),
        ]

    header = ["Program", "ms", "At 10x", "Growth", "Of the work", "Peak, MB", "At 10x", "Inputs and results at 10x, MB"]
    title = "Ten times the data. The peak memory is what compiling and one call add: the results, but not the inputs."
    return markdown(title, header, map(row, summary.scaled[::2], summary.scaled[1::2]))


def notes(summary: Summary) -> str:
    skipped = {peer: note for run in summary.runs for peer, note in run.skipped.items()}
    lines = [f"- {TITLES[peer]}: skipped, {note}" for peer, note in skipped.items() if peer not in summary.versions]
    lines += [
        f"- {TITLES[peer]} on {series.name}: {failure.status}, {failure.note}"
        for peer in PEERS
        for series in summary.series.values()
        if (failure := series.failure(peer))
    ]
    return "\n".join(lines)


def render(summary: Summary) -> str:
    parts = (heading, limits, times, means, throughput, first_calls, models, model_costs, losses, scaling, notes)
    return "\n\n".join(filter(None, (part(summary) for part in parts)))
