"""The generated sections of the docs, in Markdown. Each is empty until its parts have been run."""

from collections.abc import Callable, Iterable
from dataclasses import asdict
from functools import partial
from statistics import median

from benchmarks.suite.comparison import THROUGH_THRIFT, Comparison, Ratio, comparisons, peak_memory, ratio_of
from benchmarks.suite.results import Results, Workload
from benchmarks.suite.scale import Scale
from benchmarks.suite.workloads import CLIENTS, LOAD, LOAD_WITHOUT_SYNC, SCANS, with_clients

TIMES = "\N{MULTIPLICATION SIGN}"
LATENCIES = {"median_ms": "Median, ms", "p99_ms": "99th percentile, ms"}
STALLS = LATENCIES | {"longest_ms": "Longest, ms"}
CPU = {"server_cpu_us": "Servers' CPU, µs", "client_cpu_us": "Client's CPU, µs"}
COSTS = LATENCIES | CPU | {"resident_mib": "Resident, MiB", "write_amplification": "Write amplification"}
SIZES = {"loaded_mib": "Written, MiB", "stored_mib": "In files, MiB", "write_amplification": "Write amplification"}


def number(value: float) -> str:
    """Round to three significant digits."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:g}"


def times(ratio: float) -> str:
    return f"{ratio:.{2 if ratio < 2 else 1}f}{TIMES}"


def _spread(runs: list[float]) -> str:
    least, most = number(min(runs)), number(max(runs))
    return number(median(runs)) + (f" ({least} to {most})" if least != most else "")


def _rate(workload: Workload | None) -> str:
    return _spread(workload["rate"]) if workload else ""


def _ratio(ratio: Ratio | None) -> str:
    """A loss is in bold."""
    return "" if not ratio else times(ratio.middle) if ratio.middle >= 1 else f"**{times(ratio.middle)}**"


def _ratios(ratios: Iterable[Ratio | None]) -> str:
    ordered = sorted(filter(None, ratios))
    return " to ".join(dict.fromkeys(map(_ratio, ordered[:1] + ordered[-1:])))


def _table(head: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    titles, lines = list(head), [f"| {' | '.join(row)} |" for row in rows]
    return "\n".join([f"| {' | '.join(titles)} |", "|---" * len(titles) + "|", *lines]) if lines else ""


def _spreads(title: str, workloads: dict[str, Workload], columns: dict[str, str]) -> str:
    rows = ([name, *(_spread(runs[key]) if key in runs else "" for key in columns)] for name, runs in workloads.items())
    return _table([title, *columns.values()], rows)


def _paired(pairs: Iterable[tuple[str, Workload, Workload]], columns: dict[str, str]) -> str:
    """Each cell has two medians, as `first / second`."""

    def cell(key: str, pair: list[Workload]) -> str:
        return " / ".join(number(median(runs[key])) for runs in pair if key in runs)

    rows = ([name, *(cell(key, pair) for key in columns)] for name, *pair in pairs)
    return _table(["Workload", *columns.values()], rows)


def _labelled(results: Results, work: str, **labels: str) -> dict[str, Workload]:
    """The workloads of one kind of work on several systems, with the label of each system."""
    found = ((name, label, runs) for system, label in labels.items() for name, runs in results.of(system, work).items())
    return {f"{name}: {label}": runs for name, label, runs in sorted(found, key=lambda entry: entry[0])}


def machine(results: Results) -> str:
    parts, default = results.parts.values(), asdict(Scale())
    runs = [workload for part in parts for workload in part["workloads"].values()]
    facts = {
        "Machine": {part["machine"] for part in parts},
        "HBase's Java": {part["java"] for part in parts if "java" in part},
        "Measured": {f"{part['date']}, on Hypercell {part['release']} (commit `{part['commit']}`)" for part in parts},
        "Sizes other than the default": {
            f"`--{size.replace('_', '-')} {value}`"
            for part in parts
            for size, value in part["scale"].items()
            if value != default.get(size)
        },
    }
    for key, cause in ("other_cores", "other work"), ("jit_cores", "HBase's JIT compilers"):
        if values := [value for workload in runs for value in workload.get(key, ())]:
            spread = f"{median(values):.2f} in the median run, {max(values):.2f} in the worst"
            facts[f"Cores kept busy by {cause}"] = {spread}
    return "\n".join(f"- {title}: {'; '.join(sorted(values))}." for title, values in facts.items() if values)


def headline(results: Results) -> str:
    if not (compared := comparisons(results)):
        return ""

    def named(start: str, end: str = "") -> list[Comparison]:
        return [each for each in compared if each.name.startswith(start) and each.name.endswith(end)]

    groups = {name: named(name) for name in (LOAD, *SCANS)}
    groups |= {with_clients("YCSB A to F", count): named("YCSB", with_clients("", count)) for count in CLIENTS}
    rows = (
        [name, _ratios(each.ratio for each in group), _ratios(each.unsynced_ratio or each.ratio for each in group)]
        for name, group in groups.items()
        if group
    )
    behind = sum(each.ratio.middle < 1 for each in compared)
    still_behind = sum((each.unsynced_ratio or each.ratio).middle < 1 for each in compared)
    lines = [
        _table(["Throughput, against HBase", "Every write synced", "Unsynced, as HBase is"], rows),
        f"\nHypercell is behind in {behind} of {len(compared)} workloads, and in {still_behind} when unsynced.",
    ]
    for where, group in ("all workloads", compared), ("YCSB", named("YCSB")):
        if group:
            ours, hbase = peak_memory(group)
            share = f"{number(ours)} MiB, or {ours / hbase:.0%} of HBase's {number(hbase)} MiB"
            lines.append(f"Its peak resident memory in {where} is {share}.")
    releases = sorted({part["release"] for part in results.parts.values()})
    return "\n".join([*lines, f"These figures are from Hypercell {' and '.join(releases)}."])


def throughput(results: Results) -> str:
    rows = (
        [c.name, _rate(c.hbase), _rate(c.ours), _ratio(c.ratio), _rate(c.unsynced), _ratio(c.unsynced_ratio)]
        for c in comparisons(results)
    )
    return _table(["Workload", "HBase", "Hypercell", "Ratio", "Hypercell, unsynced", "Ratio"], rows)


def costs(results: Results) -> str:
    return _paired(((each.name, each.ours, each.hbase) for each in comparisons(results)), COSTS)


def syncs(results: Results) -> str:
    workloads = _labelled(results, "syncs", hbase="HBase", hypercell="Hypercell", unsynced="Hypercell, unsynced")
    return _spreads("Under strace", workloads, {"writes": "Acknowledged writes", "syncs": "Sync calls"})


def storage(results: Results) -> str:
    workloads = _labelled(results, "bulk", hbase="HBase", hypercell="Hypercell", minio="Hypercell on MinIO")
    return _spreads("", {name: runs for name, runs in workloads.items() if LOAD_WITHOUT_SYNC not in name}, SIZES)


def paced(results: Results) -> str:
    return _spreads("Workload", _labelled(results, "paced", hbase="HBase", hypercell="Hypercell"), STALLS)


def busy(results: Results) -> str:
    return _spreads("", results.of("hypercell", "busy"), STALLS | {"compactions": "Compactions in a run"})


def steady(results: Results) -> str:
    rows = []
    for runs in results.of("hypercell", "steady").values():
        (rates,), (files,) = runs["window_rates"], runs["window_files"]
        seconds = results.scale_of("hypercell/steady").steady_seconds
        rows += [
            ["Windows", f"{len(rates)} of {seconds / len(rates):g} s"],
            ["Cells a second, in the median window", number(median(rates))],
            ["In the slowest window", f"{number(min(rates))}, or {min(rates) / (median(rates) or 1):.0%} of that"],
            ["Most files in one range", str(max(files))],
            *([title, _spread(runs[key])] for key, title in (STALLS | SIZES).items()),
            [COSTS["resident_mib"], _spread(runs["resident_mib"])],
        ]
    return _table(["Measure", "Value"], rows)


def clients(results: Results) -> str:
    columns = [
        results.of(system, *works) for system in ("hypercell", "minio") for works in (THROUGH_THRIFT, ["native"])
    ]
    names = [name for name in columns[0] | columns[2] | columns[1] if any(name in column for column in columns[1:])]
    rows = ([name, *(_rate(column.get(name)) for column in columns)] for name in names)
    return _table(["Workload", "Thrift, disk", "Native, disk", "Thrift, MinIO", "Native, MinIO"], rows)


def _on_disk_and_minio(works: Iterable[str], results: Results) -> str:
    disk, minio = results.of("hypercell", *works), results.of("minio", *works)
    return _paired(((name, disk[name], minio[name]) for name in disk if name in minio), LATENCIES | CPU)


def polling(results: Results) -> str:
    polled, unpolled = results.of("hypercell", "ycsb"), results.of("unpolled", "ycsb")
    pairs = ((name, polled[name], unpolled[name]) for name in unpolled if name in polled)
    return _paired(pairs, {"rate": "Operations a second"} | LATENCIES | {"server_cpu_us": CPU["server_cpu_us"]})


def limits(results: Results) -> str:
    titles = {"round_trip_us": "A round trip of 200 bytes on loopback", "sync_us": "An append of 200 bytes, synced"}
    found = results.of("machine", "limits").values()
    return _table(
        ["Measured in C", "Mean, µs"], ([title, _spread(runs[key])] for runs in found for key, title in titles.items())
    )


def engine(results: Results) -> str:
    pairs = ((name, runs["Hypercell"], runs["db_bench"]) for name, runs in results.of("machine", "engine").items())
    rows = ([name, _spread(ours), _spread(peer), _ratio(ratio_of(ours, peer))] for name, ours, peer in pairs)
    return _table(["Workload", "Hypercell", "RocksDB's `db_bench`", "Ratio"], rows)


def _of_script(name: str, results: Results) -> str:
    workloads = results.of("machine", name)
    return _spreads("", workloads, {column: column for runs in workloads.values() for column in runs})


TABLES: dict[str, Callable[[Results], str]] = {
    **{table.__name__: table for table in (machine, headline, throughput, costs, syncs, storage, paced, busy, steady)},
    **{table.__name__: table for table in (clients, polling, limits, engine)},
    **{name: partial(_of_script, name) for name in ("pathological", "atomic", "analytics")},
    "thrift-costs": partial(_on_disk_and_minio, THROUGH_THRIFT),
    "native-costs": partial(_on_disk_and_minio, ["native"]),
}
