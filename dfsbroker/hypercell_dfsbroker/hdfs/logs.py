"""Logs in HDFS, which several brokers may share.

    start a segment   create it, then look for the fence
    append            write, hsync, acknowledge
    fence             create the fence, then list the segments, recover the lease of each, and measure it

The writer and the fencer each create their file before checking for the other's, so either the writer finds the fence
or the fencer finds the segment. A lease recovery keeps all that was synced, and fails every later hsync.
A segment is never opened for writing again, so a writer that lost its lease cannot get it back.

Only the first append to a block calls the NameNode, which therefore does not know the length of an open segment.
A fence measures segments once they are closed, and a read asks a DataNode.

Renaming the log's folder would add nothing: an open file stays writable under its new name, and a
writer that has yet to start its first segment would make the folder anew.
"""

from __future__ import annotations

from hypercell.model.errors import Code, Fenced, HypercellError, Unavailable, ignoring
from hypercell_dfsbroker import paths
from hypercell_dfsbroker.hdfs.folder import Folder, Writer, read
from hypercell_dfsbroker.hdfs.open_segments import OpenSegments


class HdfsLogs:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._open = OpenSegments(folder)

    def append(self, log: str, segment: int, offset: int, data: memoryview, sync: bool) -> None:
        path, writer = paths.segment_file(log, segment), self._open.take(log)
        try:
            if writer is None or (writer.path, writer.length) != (path, offset):
                self._open.close(writer)
                writer = self._start(log, path, offset)
            elif not data:
                self._refuse_if_fenced(log)
            writer.append(data, "hsync" if sync else "hflush")
        except HypercellError as error:
            self._open.close(writer)
            if not isinstance(error, Fenced):
                self._refuse_if_fenced(log)
            raise
        self._open.put_back(log, writer)

    def fence(self, log: str) -> dict[int, int]:
        with ignoring(Code.ALREADY_EXISTS):
            self._folder.create(paths.fence_path(log)).finish()
        self._open.close(self._open.take(log))  # if the writer used this broker, closing avoids a lease recovery
        segments = self._segments(log)
        self._folder.recover_leases(list(segments.values()))
        lengths = {segment: self._folder.length(path) for segment, path in segments.items()}
        return {segment: length for segment, length in lengths.items() if length is not None}

    def read(self, log: str, segment: int, offset: int, size: int) -> bytes:
        paths.check_read(path := paths.segment_file(log, segment), offset, size)
        return read(self._folder.open(path), path, offset, size)

    def trim(self, log: str, before: int | None) -> None:
        for segment, path in self._segments(log).items():
            if before is None or segment < before:
                self._open.close(self._open.take(log, path))
                self._folder.remove(path)

    def names(self) -> list[str]:
        logs = sorted(path.rpartition("/")[2] for path in self._folder.entries(paths.LOGS))
        return [log for log in logs if self._segments(log)]

    def close(self) -> None:
        self._open.close_all()

    def _segments(self, log: str) -> dict[int, str]:
        return paths.segments_among(self._folder.entries(paths.log_folder(log)))

    def _refuse_if_fenced(self, log: str) -> None:
        if self._folder.length(fence := paths.fence_path(log)) is not None:
            raise Fenced(f"the commit log was fenced by {fence}")

    def _start(self, log: str, path: str, offset: int) -> Writer:
        self._refuse_if_fenced(log)  # or a deposed writer would leave a file behind at each try
        if self._folder.is_open(path) or (length := self._folder.length(path)) == offset:
            raise Unavailable(Code.BUSY, f"{path} is no longer open; the log goes on in a new segment")
        if length is not None:
            raise HypercellError(Code.STORAGE_FAILED, f"{path} is {length} bytes long, not {offset}")
        if offset:
            raise HypercellError(Code.FILE_NOT_FOUND, f"{path} is not in storage")
        writer = self._open.create(log, path)
        try:
            self._refuse_if_fenced(log)
        except HypercellError:
            self._open.close(writer)
            raise
        return writer
