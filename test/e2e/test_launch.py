"""One trainer of four ranks: started in every way, stopped, and broken."""

import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from jobs import Job, ip, two_hosts, wait_until, write_ssh
from product import (
    DROPOUT,
    FAILED,
    STOPPED,
    WRONG_USAGE,
    read_log,
    refusal,
    run,
    write_config,
    write_tokens,
)
from standins import use_standins

TIMEOUT = 3
FIT = "./trainer fit --data data.npy --lr 0.01"
SHORT, ENDLESS = f"{FIT} --steps 6", f"{FIT} --steps 1000000"
MPIRUN = (
    "mpirun --allow-run-as-root --oversubscribe --bind-to none --mca plm isolated --mca pml ob1 "
    "--mca btl self,vader --mca btl_vader_single_copy_mechanism none "
    "--mca btl_vader_eager_limit 256"
)
HOST = re.escape(socket.gethostname())
WAITS = r"waits? in (all_reduce|all_gather|reduce_scatter|a transfer|the all_reduce)"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A folder with the trainer, its data, and what it makes of them by itself."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("built"))
        write_config("gpt2", **DROPOUT)
        write_tokens()
        run(
            "oslo build model --batch 4 --seq 20 --cluster local:4 -o trainer "
            "--pin dp=2,pp=2,zero=1,microbatch=1,schedule=interleaved,chunks=2"
        )
        run(f"{SHORT} --out alone")
        return Path.cwd()


@pytest.fixture(autouse=True)
def _files(_sandbox, built):
    shutil.copytree(built, ".", dirs_exist_ok=True)


@pytest.fixture
def start():
    jobs = []
    yield lambda *args, **kwargs: jobs.append(Job(*args, **kwargs)) or jobs[-1]
    for job in jobs:
        job.kill()


@pytest.fixture
def hosts():
    with two_hosts() as names:
        yield names


def as_rank(rank, per_host=4):
    """torchrun's variables."""
    local = {"LOCAL_RANK": rank % per_host, "LOCAL_WORLD_SIZE": per_host}
    return {"RANK": rank, "WORLD_SIZE": 4, **local}


def assert_same_bits(out="run", other="alone"):
    assert read_log("loss", out) == read_log("loss", other)
    weights, others = (Path(folder, "model.safetensors").read_bytes() for folder in (out, other))
    is_same = weights == others
    assert is_same
    assert not list(Path(out).glob(".rendezvous*"))


def assert_one_line(message, pattern):
    assert re.search(pattern, message), message
    assert message.count("\n") == 1, message


def assert_resumes_unbroken():
    """The checkpoint is that of the last step in the log."""
    steps = len(read_log("loss"))
    resumed = run(f"{FIT} --steps {steps + 2} --resume").stdout
    assert re.search(rf"checkpoint of step {steps}\b", resumed), resumed
    run(f"{FIT} --steps {steps + 2} --out unbroken")
    assert_same_bits("run", "unbroken")


# Launchers


def test_mpirun_trains_the_same_bits(start):
    start(f"{MPIRUN} -np 4 {SHORT}").end(0)
    assert_same_bits()
    message = start(f"{MPIRUN} -np 3 {SHORT} --out few").end(FAILED)
    assert "3 ranks were started, but this program was planned for 4" in message


def test_torchrun_trains_the_same_bits_and_leaves_no_orphans(start):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    torchrun = f"{sys.executable} -m torch.distributed.run --master-addr 127.0.0.1"
    job = start(f"{torchrun} --master-port {port} --nproc-per-node 4 --no-python {ENDLESS}")
    job.await_steps()
    os.kill(job.pid, signal.SIGKILL)
    job.end(-signal.SIGKILL)
    assert_resumes_unbroken()


def test_ranks_meet_past_the_traces_of_a_killed_start(start):
    killed = start(SHORT, **as_rank(0))
    wait_until(lambda: list(Path("run").glob(".rendezvous*")), "rank 0 invites the others")
    killed.kill()
    for job in [start(f"{SHORT} --bind-cores", **as_rank(rank)) for rank in (3, 2, 1, 0)]:
        assert job.end(0) == ""
    assert_same_bits()


def test_a_local_run_listens_on_loopback_alone(start):
    job = start(ENDLESS, OSLO_CPU_LINK="tcp")
    job.await_steps()
    files = {os.readlink(fd) for pid in job.processes() for fd in Path(f"/proc/{pid}/fd").iterdir()}
    rows = [
        line.split()
        for table in Path("/proc/net").glob("tcp*")
        for line in table.read_text().splitlines()[1:]
    ]
    listeners = [row[1] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in files]
    assert [address.split(":")[0] for address in listeners] == ["0100007F"] * 5
    for address in listeners:
        with socket.create_connection(("127.0.0.1", int(address.split(":")[1], 16))) as stranger:
            stranger.sendall(b"GET / HTTP/1.0\r\nHost: localhost\r\n\r\n")
    job.await_steps(10)


def test_a_dry_run_starts_nothing():
    Path("hosts").write_text("localhost\nfar slots=3\n")
    lines = run(f"{SHORT} --hostfile hosts --dry-run").stdout.splitlines()
    assert lines[1] == "rank 0 on localhost: started here"
    assert lines[2].startswith("ranks 1-3 on far: started by ssh -T ")
    assert not Path("run").exists()
    assert "--ssh needs --hostfile" in refusal(f"{SHORT} --ssh rsh", WRONG_USAGE)


def test_a_host_that_cannot_be_reached_is_named(start, hosts):
    Path("hosts").write_text("localhost\nfar\n")
    job = start(f"ip netns exec {hosts[0]} {SHORT} --hostfile hosts --ssh false")
    assert_one_line(
        job.end(FAILED), r"ranks 2-3 \(on far\) cannot run, as `false` ended with status 1"
    )


# Checks at the start


@pytest.mark.parametrize(
    ("odd", "difference"),
    [
        (f"{SHORT} --seed 1", "no --seed, but rank 2 .* has --seed 1"),
        (SHORT.replace("0.01", "0.02"), "--lr 0.01, but rank 2 .* has --lr 0.02"),
        (SHORT.replace("trainer", "other"), r"the binary \w+, but rank 2 .* has the binary"),
        (SHORT.replace("data.npy", "other.npy"), r"data \w+, but rank 2 .* has data"),
    ],
)
def test_ranks_that_differ_are_named(start, odd, difference):
    binary = bytearray(Path(shutil.copy("trainer", "other")).read_bytes())
    binary[15] = 1  # Padding in the ELF header.
    Path("other").write_bytes(binary)
    np.save("other.npy", np.load("data.npy")[::-1])
    jobs = [start(odd if rank == 2 else SHORT, **as_rank(rank)) for rank in range(4)]
    for job in jobs:
        assert_one_line(job.end(FAILED), rf"ranks 0-1, 3 \(on {HOST}\) have {difference}")
    assert not list(Path("run").iterdir())


def test_copies_of_the_weights_must_be_equal(start):
    shutil.copytree("alone", "copy")
    run(f"{FIT} --steps 1 --out stale")
    jobs = [
        start(f"{SHORT} --weights {folder}", **as_rank(rank))
        for rank, folder in enumerate(["alone", "copy", "copy", "stale"])
    ]
    for job in jobs:
        assert_one_line(job.end(FAILED), r"ranks 0-2 .* have the weights \w+, but rank 3 ")


def test_the_error_of_one_rank_reaches_all(start):
    shutil.copy("data.npy", "0.npy")
    shutil.copy("data.npy", "2.npy")
    shutil.copy("data.npy", "3.npy")
    jobs = [start(SHORT.replace("data.npy", f"{rank}.npy"), **as_rank(rank)) for rank in range(4)]
    for job in jobs:
        assert_one_line(job.end(FAILED), rf"rank 1 \(on {HOST}\): .*1\.npy")


def test_a_rank_that_never_arrives_is_named(start):
    line = f"{SHORT} --timeout {TIMEOUT}"
    with_hub = [start(line, **as_rank(rank)) for rank in (0, 1, 3)]
    without = start(f"{line} --out elsewhere", **as_rank(2))
    for job in with_hub:
        assert_one_line(job.end(FAILED), "rank 2 did not arrive within --timeout")
    assert_one_line(without.end(FAILED), "rank 0 did not arrive within --timeout")


# Signals


@pytest.mark.parametrize(
    "send",
    [
        lambda job: os.kill(job.pid, signal.SIGTERM),
        lambda job: os.killpg(job.pid, signal.SIGINT),
        lambda job: os.kill(job.rank(3), signal.SIGUSR1),
    ],
    ids=["launcher", "group", "rank"],
)
def test_a_signal_stops_all_ranks_at_one_step(start, send):
    job = start(ENDLESS)
    job.await_steps()
    send(job)
    assert job.end(STOPPED) == ""
    assert_resumes_unbroken()


def test_mpirun_passes_on_a_request_to_stop(start):
    job = start(f"{MPIRUN} -np 4 {ENDLESS}")
    job.await_steps()
    os.kill(job.pid, signal.SIGUSR1)
    job.end(STOPPED)
    assert_resumes_unbroken()


def test_a_second_ctrl_c_ends_at_once(start):
    job = start(ENDLESS)
    job.await_steps()
    os.kill(job.rank(1), signal.SIGSTOP)
    for _ in range(2):
        assert job.process.poll() is None
        os.killpg(job.pid, signal.SIGINT)
        time.sleep(0.5)
    job.end(-signal.SIGINT)


def test_a_job_may_be_suspended_for_longer_than_the_timeout(start):
    job = start(f"{ENDLESS} --timeout {TIMEOUT}")
    job.await_steps()
    os.killpg(job.pid, signal.SIGSTOP)
    time.sleep(TIMEOUT + 0.5)
    os.killpg(job.pid, signal.SIGCONT)
    job.await_steps(20)


# Failures


@pytest.mark.parametrize(
    ("blow", "link", "account"),
    [
        (signal.SIGKILL, "memory", "was killed by signal 9"),
        (signal.SIGKILL, "tcp", "was killed by signal 9"),
        (signal.SIGSTOP, "memory", "has not answered"),
    ],
)
def test_a_lost_rank_is_named_with_the_collective(start, blow, link, account):
    job = start(f"{ENDLESS} --timeout {TIMEOUT}", OSLO_CPU_LINK=link)
    job.await_steps()
    os.kill(job.rank(2), blow)
    assert_one_line(job.end(FAILED), rf"^error: rank 2 \(on {HOST}\) {account}.* {WAITS}")


def test_a_rank_that_hangs_in_its_own_work_is_named(start):
    """No one reads what rank 0 prints."""
    job = start(f"{ENDLESS} --timeout {TIMEOUT} --log-every 1", stdout=subprocess.PIPE)
    with job.process.stdout:
        message = job.end(FAILED)
    assert_one_line(message, rf"^error: rank 0 \(on {HOST}\) has made no progress.* {WAITS}")


def test_ranks_of_another_launcher_outlive_rank_0_only_to_name_it(start):
    first, *others = [start(ENDLESS, **as_rank(rank)) for rank in range(4)]
    first.await_steps()
    first.kill()
    for job in others:
        assert_one_line(job.end(FAILED), rf"rank 0 \(on {HOST}\) died; this rank {WAITS}")


def test_no_rank_outlives_a_killed_launcher(start):
    job = start(ENDLESS)
    job.await_steps()
    os.kill(job.rank(1), signal.SIGSTOP)
    os.kill(job.pid, signal.SIGKILL)
    job.end(-signal.SIGKILL)


def test_gpu_ranks_stop_and_fail_alike(start, monkeypatch):
    use_standins(monkeypatch)
    monkeypatch.setenv("TMPDIR", str(Path.cwd()))
    write_config("gpt2", n_layer=1, n_embd=16, n_head=1)
    write_tokens(length=4)
    run("oslo build model --batch 2 --seq 4 --cluster h100:2 --pin dp=2 -o trainer")
    job = start(ENDLESS)
    job.await_steps(1)
    os.kill(job.rank(1), signal.SIGTERM)
    job.end(STOPPED)
    job = start(f"{ENDLESS} --resume")
    job.await_steps(1)
    os.kill(job.rank(1), signal.SIGKILL)
    assert re.search(r"rank 1 \(on .*\) was killed.*(all_|reduce_)", job.end(FAILED))


# Two hosts


def start_on_both(start, hosts, line):
    return [
        start(f"ip netns exec {hosts[rank // 2]} {line}", **as_rank(rank, per_host=2))
        for rank in range(4)
    ]


def start_with_hostfile(start, hosts, line):
    write_ssh("ip netns exec $host")
    Path("hosts").write_text("\n".join(hosts))
    return start(f"ip netns exec {hosts[0]} {line} --hostfile hosts --ssh ./ssh")


def test_two_hosts_train_the_same_bits(start, hosts):
    for job in start_on_both(start, hosts, SHORT):
        job.end(0)
    assert_same_bits()

    odd = "it's $(echo a) `echo a`; *"
    Path(odd).mkdir()
    shutil.copy("trainer", odd)
    line = SHORT.replace("./trainer", shlex.quote(f"{odd}/trainer"))
    job = start_with_hostfile(start, hosts, f"{line} --out {shlex.quote(odd + '/run')}")
    assert job.end(0) == ""
    assert_same_bits(f"{odd}/run")


def test_cutting_the_link_ends_both_sides(start, hosts):
    jobs = start_on_both(start, hosts, f"{ENDLESS} --timeout {TIMEOUT}")
    jobs[0].await_steps()
    ip(f"-n {hosts[1]} link set wire down")
    lost = ["ranks 2-3 .* have"] * 2 + ["rank 0 .* has"] * 2
    for job, other in zip(jobs, lost, strict=True):
        assert_one_line(job.end(FAILED), rf"{other} not answered .* the network;.* {WAITS}")


def test_hosts_follow_their_launcher(start, hosts):
    job = start_with_hostfile(start, hosts, f"{ENDLESS} --env 'WORDS=a $b'")
    job.await_steps()
    variables = job.processes()[job.rank(3)]
    assert (variables["WORDS"], variables["OSLO_LOCAL_RANK"]) == ("a $b", "1")
    os.killpg(job.pid, signal.SIGINT)
    job.end(STOPPED)

    job = start_with_hostfile(start, hosts, f"{ENDLESS} --resume")
    job.await_steps()
    for rank in (2, 3):
        os.kill(job.rank(rank), signal.SIGSTOP)
    os.kill(job.pid, signal.SIGKILL)
    job.end(-signal.SIGKILL)
