"""The options of the commands in backups.py, which is imported only when one of them runs."""

from __future__ import annotations

import argparse
from collections.abc import Callable

AddCommand = Callable[[str, str, str], argparse.ArgumentParser]  # (name, handler, help text)

URL = "where the backups are: a folder, or any URL that fsspec knows"


def add_backup_commands(on_cluster: AddCommand, backups: argparse.ArgumentParser) -> None:
    meaning = "copy every namespace, table and grant to a URL, while writes go on"
    backup = on_cluster("backup", "cli.backups:backup", meaning)
    backup.add_argument("url", metavar="URL", help=URL)
    backup.add_argument("--take-over", action="store_true", help="replace the cluster that the URL belongs to")

    meaning = "bring a backup into an empty cluster, or one table into any"
    restore = on_cluster("restore", "cli.backups:restore", meaning)
    restore.add_argument("url", metavar="URL", help=URL)
    restore.add_argument("--backup", metavar="ID", help="which one (default: the latest)")
    restore.add_argument("--table", metavar="PATH", help="restore only this table")
    restore.add_argument("--as", dest="new_path", metavar="PATH", help="give that table another path")
    restore.add_argument("--no-grants", action="store_true", help="restore no grants, roles or passwords")

    on_cluster("check", "cli.backups:check", "verify every checksum, and the catalog against storage")

    repair = on_cluster("repair", "cli.backups:repair", "replace or give up a file that `check` found damaged")
    repair.add_argument("path", metavar="FILE", help="its path, as `check` prints it")
    how = repair.add_mutually_exclusive_group(required=True)
    how.add_argument("--from", dest="url", metavar="URL", help="replace it with its copy in a backup")
    how.add_argument("--discard", action="store_true", help="lose a cell store's cells, or a log from its flaw on")

    actions = backups.add_subparsers(required=True, metavar="ACTION")

    def on_url(name: str, meaning: str, run: str) -> argparse.ArgumentParser:
        action = actions.add_parser(name, help=meaning, description=meaning)
        action.add_argument("url", metavar="URL", help=URL)
        action.set_defaults(run=run)
        return action

    on_url("list", "list the backups, oldest first", "cli.backups:list_backups")
    verify = on_url("verify", "read all of a backup and test its checksums", "cli.backups:verify_backup")
    verify.add_argument("--backup", metavar="ID", help="which one (default: the latest)")
    prune = on_url("prune", "remove old backups, and the files that no other needs", "cli.backups:prune_backups")
    prune.add_argument("--keep", metavar="N", type=_at_least_one, required=True, help="how many of each cluster's")


def _at_least_one(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a whole number of at least 1, not '{text}'")
    return int(text)
