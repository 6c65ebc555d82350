"""The generated sections of the docs, in Markdown. Each is empty until its parts have been run."""

from collections.abc import Callable, Iterable
from dataclasses import asdict
from functools import partial
from statistics import median

from benchmarks.suite.comparison import PEERS, THROUGH_CQL, THROUGH_THRIFT, comparisons, peak_memory, ratio_of
from benchmarks.suite.results import Results, Workload
from benchmarks.suite.scale import Scale

TIMES = "\N{MULTIPLICATION SIGN}"
LATENCIES = {"median_ms": "Median, ms", "p99_ms": "99th percentile, ms"}
STALLS = LATENCIES | {"longest_ms": "Longest, ms"}
COSTS = {"p99_ms": LATENCIES["p99_ms"], "server_cpu_us": "Servers' CPU, µs", "resident_mib": "Resident, MiB"}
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


def _ratio(ratio: float) -> str:
    """A loss is in bold."""
    return times(ratio) if ratio >= 1 else f"**{times(ratio)}**"


def _table(head: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    titles, lines = list(head), [f"| {' | '.join(row)} |" for row in rows]
    return "\n".join([f"| {' | '.join(titles)} |", "|---" * len(titles) + "|", *lines]) if lines else ""


def _spreads(title: str, workloads: dict[str, Workload], columns: dict[str, str]) -> str:
    rows = ([name, *(_spread(runs[key]) if key in runs else "" for key in columns)] for name, runs in workloads.items())
    return _table([title, *columns.values()], rows)


def _medians(key: str, *workloads: Workload | None) -> str:
    return " / ".join(number(median(runs[key])) for runs in workloads if runs)


def _labelled(results: Results, work: str, **labels: str) -> dict[str, Workload]:
    """The workloads of one kind of work on several systems, with the label of each system."""
    found = ((name, label, runs) for system, label in labels.items() for name, runs in results.of(system, work).items())
    return {f"{name}: {label}": runs for name, label, runs in sorted(found, key=lambda entry: entry[0])}


def machine(results: Results) -> str:
    parts = results.parts.values()
    runs = [workload for part in parts for workload in part["workloads"].values()]
    facts = {
        "Machine": {part["machine"] for part in parts},
        "The peers' Java": {part["java"] for part in parts if "java" in part},
    }
    for key, cause in ("other_cores", "other work"), ("jit_cores", "the peers' JIT compilers"):
        if values := [value for workload in runs for value in workload.get(key, ())]:
            spread = f"{median(values):.2f} in the median run, {max(values):.2f} in the worst"
            facts[f"Cores kept busy by {cause}"] = {spread}
    return "\n".join(f"- {title}: {'; '.join(sorted(values))}." for title, values in facts.items() if values)


def measured(results: Results) -> str:
    """When and how each part was run. Those that are alike in this share a row."""
    default, groups = asdict(Scale()), {}
    for name, part in results.parts.items():
        scale, (system, work) = part["scale"], name.split("/")
        others = [size for size in scale if scale[size] != default.get(size) and size not in ("runs", "seconds")]
        sizes = ", ".join(f"`{size}` {scale[size]:,.10g}" for size in others)
        facts = part["date"], f"`{part['commit']}`", f"{scale['runs']} of {scale['seconds']:g} s", sizes
        groups.setdefault(facts, {}).setdefault(system, []).append(work)
    rows = (
        [*facts, "; ".join(f"{system}: {', '.join(works)}" for system, works in systems.items())]
        for facts, systems in sorted(groups.items(), reverse=True)
    )
    return _table(["Date", "Commit", "Runs", "Sizes other than the default", "Parts"], rows)


def headline(results: Results) -> str:
    rows = []
    for peer, title in PEERS.items():
        if compared := comparisons(results, peer):
            ratios, (ours, theirs) = sorted(each.ratio for each in compared), peak_memory(compared)
            ahead = f"{sum(ratio >= 1 for ratio in ratios)} of {len(ratios)}"
            memory = f"{number(ours)} / {number(theirs)} ({ours / theirs:.0%})"
            rows.append([title, ahead, *map(_ratio, (ratios[0], median(ratios), ratios[-1])), memory])
    head = ["Against", "Workloads ahead", "Worst ratio", "Median", "Best", "Peak resident MiB, ours / theirs"]
    return _table(head, rows)


def hbase(results: Results) -> str:
    rows = (
        [c.name, _rate(c.ours), _rate(c.peer), _ratio(c.ratio), *(_medians(key, c.ours, c.peer) for key in COSTS)]
        for c in comparisons(results, "hbase")
    )
    return _table(["Workload", "Hypercell", "HBase", "Ratio", *COSTS.values()], rows)


def cassandra(results: Results) -> str:
    synced, rows = {each.name: each for each in comparisons(results, "cassandra_synced")}, []
    for each in comparisons(results, "cassandra"):
        other = synced.get(each.name)
        rates = [_rate(each.ours), _rate(each.peer), _ratio(each.ratio)]
        rates += [_rate(other.peer), _ratio(other.ratio)] if other else ["", ""]
        rows.append([each.name, *rates, *(_medians(key, each.ours, each.peer, other and other.peer) for key in COSTS)])
    return _table(["Workload", "Hypercell", "As shipped", "Ratio", "Synced", "Ratio", *COSTS.values()], rows)


def _change(titles: list[str], before: dict[str, Workload], after: dict[str, Workload]) -> str:
    """The same workloads on Hypercell, under two conditions."""
    pairs = ((name, before[name], runs) for name, runs in after.items() if name in before)
    rows = (
        [name, _rate(a), _rate(b), f"{ratio_of(b['rate'], a['rate']):.0%}", *(_medians(key, a, b) for key in COSTS)]
        for name, a, b in pairs
    )
    return _table(["Workload", *titles, "Second as a share of first", *COSTS.values()], rows)


def scaling(results: Results) -> str:
    return _change(["One server", "Two"], results.of("one_server", "scaling"), results.of("two_servers", "scaling"))


def tenfold(results: Results) -> str:
    usual = results.of("hypercell", *THROUGH_THRIFT, *THROUGH_CQL)
    return _change(["Usual rows", "Ten times"], usual, results.of("hypercell", "tenfold", "cql_tenfold"))


def polling(results: Results) -> str:
    return _change(["Default", "`poll.time=0`"], results.of("hypercell", "ycsb"), results.of("unpolled", "ycsb"))


def embedded(results: Results) -> str:
    works = "ycsb", *THROUGH_CQL
    return _change(["Default", "`--embed-gateways`"], results.of("hypercell", *works), results.of("embedded", *works))


def syncs(results: Results) -> str:
    workloads = _labelled(results, "syncs", hypercell="Hypercell, through Thrift", **PEERS)
    workloads |= _labelled(results, "cql_syncs", hypercell="Hypercell, through CQL", **PEERS)
    return _spreads("Under strace", workloads, {"writes": "Acknowledged writes", "syncs": "Sync calls"})


def storage(results: Results) -> str:
    workloads = _labelled(results, "bulk", hbase="HBase", hypercell="Hypercell", minio="Hypercell on MinIO")
    return _spreads("", workloads, {"rate": "Cells a second"} | SIZES)


def paced(results: Results) -> str:
    return _spreads("Workload", _labelled(results, "paced", hbase="HBase", hypercell="Hypercell"), STALLS)


def busy(results: Results) -> str:
    return _spreads("", results.of("hypercell", "busy"), STALLS | {"compactions": "Compactions in a run"})


def steady(results: Results) -> str:
    rows = []
    for runs in results.of("hypercell", "steady").values():
        (rates,), (files,) = runs["window_rates"], runs["window_files"]
        seconds = results.size_of("hypercell/steady", "steady_seconds")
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
    columns = [results.of("hypercell", "native"), results.of("minio", "native"), results.of("minio", *THROUGH_THRIFT)]
    rows = ([name, *(_rate(column.get(name)) for column in columns)] for name in columns[0] | columns[1] | columns[2])
    return _table(["Workload", "Native, disk", "Native, MinIO", "Thrift, MinIO"], rows)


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
    **{table.__name__: table for table in (machine, measured, headline, hbase, cassandra, syncs, storage, paced)},
    **{table.__name__: table for table in (scaling, tenfold, busy, steady, clients, polling, embedded, limits, engine)},
    **{name: partial(_of_script, name) for name in ("pathological", "atomic", "analytics")},
}
