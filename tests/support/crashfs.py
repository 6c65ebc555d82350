"""A file system in memory that knows what was synced, and can crash.

It lies beneath the real local backend, as a `dfsbroker.local.disk.Disk`, and promises as little as
POSIX does. A file's sync says nothing of its name, nor a folder's of the folder above. As on Linux,
a sync that fails drops its bytes from the ones still to be written, so the next one succeeds.
"""

import errno
import os
from collections import Counter

from hypercell.model.errors import Code, Unavailable

PAGE_BYTES = 32  # small, so that even the short writes of a test get torn


def failure(number):
    return OSError(number, os.strerror(number))


class CrashFs:
    def __init__(self, capacity=None):
        self.capacity = capacity  # bytes in all files, or None; a write past it stores what fits
        self.ignore_syncs = False  # report success, and make nothing durable
        self.has_holes = True  # or `punch_hole` does nothing
        self.before_step = None  # called with (step, path) ahead of each one, to inject a race or a crash
        self.boots = 0
        self.root = _Folder()
        self._faults = []

    def mount(self):
        """Return a `Disk`. After the next crash, it and its handles raise `Unavailable`."""
        return _Mount(self)

    def crash(self, rng):
        """Lose power. Of what was not synced, anything from nothing to everything survives."""
        self.boots += 1
        self._faults.clear()
        self.root.crash(rng, rng.choice([0.0, 0.5, 0.5, 1.0]))
        for file, links in Counter(file for _, file in self.root.walk("")).items():
            file.links = links

    def fail_next_sync(self, prefix="", error=errno.EIO):
        """Fail the next sync of a file whose path starts with `prefix`."""
        self._faults.append(("sync", prefix, error))

    def fail_next_write(self, prefix="", error=errno.EIO):
        """Fail the next write to a file whose path starts with `prefix`, after half of its bytes."""
        self._faults.append(("write", prefix, error))

    def damage(self, path, offset):
        """Flip a bit, in the cache and on the disk."""
        file = self.find(path)
        offset = range(len(file.data))[offset]
        file.data[offset] ^= 1
        if offset < len(file.durable):
            file.durable[offset] ^= 1

    def files(self):
        """Return the size of each file by its path, fences and log segments too."""
        return {path: len(file.data) for path, file in self.root.walk("")}

    def contents(self, path):
        return bytes(self.find(path).data)

    def find(self, path):
        node = self.root
        for name in filter(None, path.split("/")):
            if not isinstance(node, _Folder):
                raise failure(errno.ENOTDIR)
            if name not in node.names:
                raise failure(errno.ENOENT)
            node = node.names[name]
        return node

    def take_fault(self, step, path):
        for fault in self._faults:
            if fault[0] == step and path.startswith(fault[1]):
                self._faults.remove(fault)
                return failure(fault[2])
        return None


class _File:
    def __init__(self):
        self.data = bytearray()
        self.durable = bytearray()
        self.dirty = []  # (start, end) of the writes that the next sync will store
        self.links = 1
        self.hole_bytes = 0

    def write(self, offset, data):
        _resize(self.data, max(offset, len(self.data)))
        self.data[offset : offset + len(data)] = data
        self.dirty.append((offset, offset + len(data)))

    def store(self, size, spans):
        _resize(self.durable, size)
        for start, end in spans:
            end = min(end, size, len(self.data))
            self.durable[start:end] = self.data[start:end]
        self.dirty = []

    def crash(self, rng, luck):
        sizes = len(self.durable), len(self.data)
        if luck in (0, 1):
            size, spans = (sizes[1], self.dirty) if luck else (sizes[0], [])
        else:
            size, spans = rng.choice([*sizes, rng.randint(*sorted(sizes))]), self.dirty
            if rng.random() < 0.5:  # pages reached the disk out of order
                pages = [
                    (at, min(at + PAGE_BYTES, end)) for start, end in spans for at in range(start, end, PAGE_BYTES)
                ]
                spans = [page for page in pages if rng.random() < 0.7]
        self.store(size, spans)
        self.data = bytearray(self.durable)


class _Folder:
    def __init__(self):
        self.names = {}
        self.durable = {}

    def crash(self, rng, luck):
        survivors = {}
        for name in sorted(self.names.keys() | self.durable.keys()):
            if node := (self.names if rng.random() < luck else self.durable).get(name):
                node.crash(rng, luck)
                survivors[name] = node
        self.names, self.durable = survivors, dict(survivors)

    def walk(self, prefix):
        for name, node in sorted(self.names.items()):
            if isinstance(node, _Folder):
                yield from node.walk(f"{prefix}{name}/")
            else:
                yield prefix + name, node


class _Mount:
    def __init__(self, fs):
        self.fs, self.identity = fs, str(id(fs))
        self._boot = fs.boots

    def step(self, name, path):
        if self.fs.before_step and self._boot == self.fs.boots:
            self.fs.before_step(name, path)
        if self._boot != self.fs.boots:
            raise Unavailable(Code.COMM_BROKEN_CONNECTION, "the machine crashed")

    def create(self, path):
        self.step("create", path)
        return _Handle(self, path, self._add(path, _File()))

    def open(self, path, writable=False):
        self.step("open", path)
        return _Handle(self, path, self._file(path), writable)

    def exists(self, path):
        self.step("exists", path)
        try:
            return bool(self.fs.find(path))
        except FileNotFoundError:
            return False

    def link(self, path, new_path):
        self.step("link", new_path)
        self._add(new_path, self._file(path)).links += 1

    def remove(self, path):
        self.step("remove", path)
        self._file(path).links -= 1
        self._unlink(path)

    def make_folder(self, path):
        self.step("make_folder", path)
        self._add(path, _Folder())

    def list_folder(self, path):
        self.step("list_folder", path)
        return {name: isinstance(node, _Folder) for name, node in self._folder(path).names.items()}

    def sync_folder(self, path):
        self.step("sync_folder", path)
        folder = self._folder(path)
        if not self.fs.ignore_syncs:
            folder.durable = dict(folder.names)

    def remove_folder(self, path):
        self.step("remove_folder", path)
        if self._folder(path).names:
            raise failure(errno.ENOTEMPTY)
        self._unlink(path)

    def _file(self, path):
        if isinstance(node := self.fs.find(path), _Folder):
            raise failure(errno.EISDIR)
        return node

    def _folder(self, path):
        if isinstance(node := self.fs.find(path), _File):
            raise failure(errno.ENOTDIR)
        return node

    def _add(self, path, node):
        above, _, name = path.rpartition("/")
        if self._folder(above).names.setdefault(name, node) is not node:
            raise failure(errno.EEXIST)
        return node

    def _unlink(self, path):
        above, _, name = path.rpartition("/")
        del self._folder(above).names[name]


class _Handle:
    def __init__(self, mount, path, file, writable=True):
        self._mount, self._fs, self._path, self._file, self._writable = mount, mount.fs, path, file, writable
        self._closed = False

    def _step(self, name):
        if self._closed or (name in ("write", "punch_hole") and not self._writable):
            raise failure(errno.EBADF)
        self._mount.step(name, self._path)

    def write(self, offset, data):
        self._step("write")
        if self._fs.capacity is not None:
            free = max(
                0, self._fs.capacity - sum(len(file.data) - file.hole_bytes for _, file in self._fs.root.walk(""))
            )
            data = data[: max(0, len(self._file.data) + free - offset)]
            if not data:
                raise failure(errno.ENOSPC)
        if fault := self._fs.take_fault("write", self._path):
            self._file.write(offset, data[: len(data) // 2])
            raise fault
        self._file.write(offset, data)
        return len(data)

    def read(self, offset, size):
        self._step("read")
        return bytes(self._file.data[offset : offset + size])

    def size(self):
        self._step("size")
        if not self._file.links:
            raise failure(errno.ENOENT)
        return len(self._file.data)

    def forget(self, size):
        pass

    def start_writing(self, offset, size):
        pass

    def punch_hole(self, offset, size):
        self._step("punch_hole")
        if self._fs.has_holes:
            self._file.write(offset, bytes(size))
            self._file.hole_bytes = size

    def sync(self):
        self._step("sync")
        if fault := self._fs.take_fault("sync", self._path):
            self._file.dirty = []
            raise fault
        if not self._fs.ignore_syncs:
            self._file.store(len(self._file.data), self._file.dirty)

    def identify(self):
        return None

    def close(self):
        self._closed = True


def _resize(data, size):
    data[size:] = b""
    data.extend(bytes(size - len(data)))
