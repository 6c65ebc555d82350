"""The options of `hypercell splits`, `export`, `import` and `changes`."""

from __future__ import annotations

from pathlib import Path

from hypercell.cli.backup_options import AddCommand


def add_streaming_commands(on_cluster: AddCommand) -> None:
    splits = on_cluster("splits", "cli.streaming:print_splits", "list a table's splits, one for each range")
    meaning = "print the cells of a table, or of one split, as tab-separated lines"
    export = on_cluster("export", "cli.streaming:export", meaning)
    load = on_cluster("import", "cli.streaming:import_lines", "store the cells of tab-separated lines")
    changes = on_cluster("changes", "cli.changes:print_changes", "print a table's changes as JSON Lines")
    for command in (splits, export, load, changes):
        command.add_argument("--namespace", metavar="PATH", default="/", help="where the table is (default: /)")
    for command in (splits, export):
        command.add_argument("query", metavar="TABLE|SELECT", help="a table's name, or a SELECT statement")
    export.add_argument("--split", help="a line of `hypercell splits`; - reads such lines from standard input")
    export.add_argument("--timestamps", action="store_true", help="start each line with the cell's, in nanoseconds")
    export.add_argument("--escape-cr", action="store_true", help=r"write CR as \r; always so in a Hadoop task")
    load.add_argument("table", metavar="TABLE")
    load.add_argument("file", metavar="FILE", nargs="?", default="-", help="a path or a URL (default: standard input)")
    load.add_argument("--timestamp-unit", choices=("s", "ms", "us", "ns"), help="of timestamps that are numbers")
    load.add_argument("--no-escape", action="store_true", help="take backslashes as they are")
    load.add_argument("--keep-last", action="store_true", help="of a typed table's rows with the same key")
    changes.add_argument("table", metavar="TABLE")
    changes.add_argument("--follow", action="store_true", help="wait for more changes, and never end")
    meaning = "with no cursor: at the oldest change that is kept (the default), now, or with the table's present rows"
    changes.add_argument("--start", choices=("oldest", "now", "rows"), default="oldest", help=meaning)
    changes.add_argument("--after", metavar="CURSOR", help="go on after the line that had this cursor")
    meaning = "keep the cursor in this file, not on each line; if the file exists, go on from there"
    changes.add_argument("--cursor-file", metavar="FILE", type=Path, help=meaning)
