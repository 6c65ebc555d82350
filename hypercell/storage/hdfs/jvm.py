"""Starts the JVM with Hadoop's classpath, and turns Java's exceptions into OSErrors."""

from __future__ import annotations

import errno
import faulthandler
import functools
import os
import shutil
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import jpype
import jpype.config

OPTIONS = (
    "-Xrs",  # leave SIGTERM, SIGINT and SIGHUP to Python
    "-XX:+UseSerialGC",  # the heap is small
    "-XX:+DisableExplicitGC",  # JPype would ask for a full collection whenever Python's memory grows
    "-Dhadoop.root.logger=WARN,console",
)

# Failures that a retry does not mend, by the name of a Java class or of one of its bases.
_ERRNOS = {
    "FileNotFoundException": errno.ENOENT,
    "FileAlreadyExistsException": errno.EEXIST,
    "AlreadyBeingCreatedException": errno.EEXIST,
    "RecoveryInProgressException": errno.EEXIST,
    "AccessControlException": errno.EACCES,
    "ParentNotDirectoryException": errno.ENOTDIR,
    "PathIsNotEmptyDirectoryException": errno.ENOTEMPTY,
    "QuotaExceededException": errno.EDQUOT,
    "ChecksumException": errno.EIO,
    "InvalidPathException": errno.EINVAL,
    "IllegalArgumentException": errno.EINVAL,
    "URISyntaxException": errno.EINVAL,
    "LinkageError": errno.ENOPKG,
}

_starting = threading.Lock()
_is_lost = False  # in a forked child, which has none of the JVM's threads


@functools.cache
def java_class(name: str) -> Any:
    return jpype.JClass(name)


def byte_array(size_or_data: int | memoryview) -> Any:
    return jpype.JArray(jpype.JByte)(size_or_data)


def start() -> None:
    """Start the JVM unless it runs already. It lasts as long as the process."""
    if _is_lost:
        raise OSError(errno.ENOTSUP, "HDFS cannot be used in a fork of a process that has used it; spawn a process")
    with _starting:
        if not jpype.isJVMStarted():
            _start(_classpath())
    try:
        java_class("org.apache.hadoop.hdfs.DistributedFileSystem")
    except (TypeError, jpype.JException):
        raise OSError(
            errno.ENOPKG,
            "Hadoop's client was not found; set HADOOP_HOME, put `hadoop` on PATH, or list its jars in CLASSPATH",
        ) from None


@contextmanager
def java_errors() -> Iterator[None]:
    """A failure that may pass, such as a dead node or safe mode, becomes a ConnectionError."""
    try:
        yield
    except jpype.JException as error:
        raise _as_os_error(error) from None


def _start(classpath: list[str]) -> None:
    faulthandler.disable()  # the JVM uses SIGSEGV in its normal work
    try:
        jpype.startJVM(*OPTIONS, classpath=classpath, interrupt=False)
    except (OSError, RuntimeError, ValueError) as error:
        cause = f"Hadoop's client needs Java 11 or later; install it, or set JAVA_HOME ({error})"
        raise OSError(errno.ENOPKG, cause) from error
    java_class("java.lang.Thread").detach()  # it comes back as a daemon, for which the JVM's exit does not wait
    os.register_at_fork(after_in_child=_note_fork)


def _note_fork() -> None:
    global _is_lost
    _is_lost = True
    jpype.config.onexit = False  # stopping the JVM would wait for its threads


def _classpath() -> list[str]:
    """Hadoop finds its settings on the classpath too."""
    parts = [os.environ.get("HADOOP_CONF_DIR", ""), os.environ.get("CLASSPATH", "")]
    home = os.environ.get("HADOOP_HOME")
    if hadoop := (home and shutil.which("hadoop", path=os.path.join(home, "bin"))) or shutil.which("hadoop"):
        asked = subprocess.run([hadoop, "classpath"], stdin=subprocess.DEVNULL, capture_output=True, text=True)
        if asked.returncode:
            raise OSError(errno.ENOPKG, f"`{hadoop} classpath` failed: {asked.stderr.strip()}")
        parts.append(asked.stdout.strip())
    return [entry for part in parts for entry in part.split(os.pathsep) if entry]


def _as_os_error(error: Any) -> OSError:
    if isinstance(error, java_class("org.apache.hadoop.ipc.RemoteException")):
        error = error.unwrapRemoteException()
    said = str(error.getMessage() or error.getClass().getSimpleName()).partition("\n")[0]  # without the server's stack
    if isinstance(unknown := error.getCause(), java_class("java.net.UnknownHostException")):
        said = f"{unknown.getMessage()} is neither a known host nor a nameservice in Hadoop's settings"
    for base in type(error).__mro__:
        if number := _ERRNOS.get(base.__name__.rpartition(".")[2]):
            return OSError(number, said)
    return ConnectionError(errno.EAGAIN, said)
