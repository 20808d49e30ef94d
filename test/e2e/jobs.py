"""Runs that go on in the background, and hosts for them in network namespaces."""

import os
import shlex
import signal
import subprocess
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

PATIENCE = 120
MARK = "TEST_JOB"


def wait_until(condition, what: str) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.02)


class Job:
    """A command in a process group of its own, as a shell would start it."""

    def __init__(self, line: str, stdout=subprocess.DEVNULL, **variables):
        self.mark = uuid.uuid4().hex
        self.errors = Path(f"{self.mark}.stderr")
        with self.errors.open("w") as errors:
            self.process = subprocess.Popen(
                ["env", "--default-signal", *shlex.split(line)],
                env=os.environ | {MARK: self.mark} | {k: str(v) for k, v in variables.items()},
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=errors,
                process_group=0,
                pipesize=4096,
            )
        self.pid = self.process.pid

    def processes(self) -> dict[int, dict[str, str]]:
        """The variables of all that it has started, wherever their parents have gone."""
        found = {}
        for path in Path("/proc").glob("[0-9]*/environ"):
            with suppress(OSError):
                text = path.read_text(errors="replace")
                if f"{MARK}={self.mark}" in text:
                    entries = (entry.partition("=") for entry in text.split("\0"))
                    found[int(path.parent.name)] = {name: value for name, _, value in entries}
        return found

    def rank(self, rank: int, variable: str = "OSLO_RANK") -> int:
        (pid,) = (pid for pid, own in self.processes().items() if own.get(variable) == str(rank))
        return pid

    def await_steps(self, more: int = 2, out: str = "run") -> None:
        log = Path(out, "log.jsonl")

        def count() -> int:
            assert self.process.poll() is None, self.errors.read_text()
            return log.read_text().count("\n") if log.exists() else 0

        wanted = count() + more
        wait_until(lambda: count() >= wanted, "it trains")

    def end(self, status: int) -> str:
        """Waits for its end, and for that of all its processes. Gives its standard error."""
        assert self.process.wait(PATIENCE) == status, self.errors.read_text()
        wait_until(lambda: not self.processes(), "no process is left")
        return self.errors.read_text()

    def kill(self) -> None:
        for pid in self.processes():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self.process.wait()


def ip(line: str) -> None:
    subprocess.run(["ip", *line.split()], check=True, capture_output=True)


@contextmanager
def two_hosts() -> Iterator[tuple[str, str]]:
    """Namespaces whose only way out is one cable between them, "wire" at both ends."""
    hosts = tuple(f"oslo-{side}-{uuid.uuid4().hex[:8]}" for side in ("left", "right"))
    try:
        try:
            for host in hosts:
                ip(f"netns add {host}")
            ip(f"-n {hosts[0]} link add wire type veth peer name wire netns {hosts[1]}")
        except (OSError, subprocess.CalledProcessError) as error:
            pytest.skip(f"cannot make network namespaces, which takes iproute2 and root: {error}")
        for number, host in enumerate(hosts, 1):
            ip(f"-n {host} address add 192.0.2.{number}/24 dev wire")
            ip(f"-n {host} link set wire up")
            ip(f"-n {host} link set lo up")
        yield hosts
    finally:
        for host in hosts:
            with suppress(OSError, subprocess.CalledProcessError):
                ip(f"netns delete {host}")


def write_ssh(enter: str = "") -> None:
    """Writes ./ssh, which hands its command to a shell with a bare environment, as sshd does."""
    Path("ssh").write_text(
        "#!/bin/sh\nhost=$1; shift; cd /\n"
        f'exec setsid -fw env -i PATH="$PATH" {MARK}=${MARK} {enter} sh -c "$*"\n'
    )
    Path("ssh").chmod(0o755)
