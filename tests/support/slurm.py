"""A real Slurm controller and two nodes on loopback, run by whoever runs the tests."""

import getpass
import os
import socket
import subprocess
import tempfile
from pathlib import Path

from tests.support.needs import need
from tests.support.tool import wait_for

NODES = "n1", "n2"
SETTINGS = """\
ClusterName=tests
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={port}
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={short}/munge
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
StateSaveLocation={folder}
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/%n.pid
SlurmdSpoolDir={short}/%n
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,sched_min_interval=0
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
KillWait=5
ReturnToService=2
"""


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def _daemon(name):
    return need(name, f"/usr/sbin/{name}")


class Slurm:
    def __init__(self, folder):
        self._short = tempfile.TemporaryDirectory()  # a socket's path is limited in length
        short, host = Path(self._short.name), socket.gethostname().partition(".")[0]
        short.chmod(0o755)
        lines = [
            SETTINGS.format(
                host=host, port=_free_port(), user=getpass.getuser(), folder=folder, short=short
            ),
            *(
                f"NodeName={node} NodeHostname={host} NodeAddr=127.0.0.1 Port={_free_port()} CPUs=2"
                for node in NODES
            ),
            "PartitionName=main Nodes=ALL Default=YES State=UP\n",
        ]
        (short / "slurm.conf").write_text("\n".join(lines))
        (folder / "key").touch(0o600)
        (folder / "key").write_bytes(os.urandom(64))
        self.variables = {"SLURM_CONF": str(short / "slurm.conf")}
        self._daemons, self._folder = {}, folder
        files = [f"--{kind}-file={folder}/{kind}" for kind in ("key", "pid", "log", "seed")]
        self._start("munge", _daemon("munged"), "-F", "-f", f"--socket={short}/munge", *files)
        wait_for((short / "munge").exists)
        self._start("controller", _daemon("slurmctld"), "-D")
        for node in NODES:
            self.start_node(node)
        self("srun", "--nodes=2", "true")

    def __call__(self, *words):
        done = subprocess.run(
            words, env=os.environ | self.variables, capture_output=True, text=True, timeout=90
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def start_node(self, node, *wrapper):
        """Start a node's daemon, in place of the one that it has."""
        if node in self._daemons:
            self._stop(node)
        self._start(node, *wrapper, _daemon("slurmd"), "-D", "-N", node)

    def jobs(self, state="all"):
        states = [] if state == "all" else [f"--states={state}"]
        return self("squeue", "--noheader", "--format=%i", *states).split()

    def batch(self, script, *options):
        """Submit a job on both nodes, and return its id once it runs."""
        words = "--parsable", "--nodes=2", f"--output={self._folder}/%j.out", *options
        job = self("sbatch", *words, "--wrap", script).strip()
        wait_for(lambda: job in self.jobs("running"))
        return job

    def reset(self):
        self("scancel", "--partition=main")
        wait_for(lambda: not self.jobs())
        for node in self("sinfo", "-hN", "--states=down,drain", "--format=%N").split():
            self("scontrol", "update", f"nodename={node}", "state=resume")

    def close(self):
        for name in reversed(list(self._daemons)):
            self._stop(name)
        self._short.cleanup()

    def _start(self, name, *command):
        with (self._folder / f"{name}.log").open("ab") as log:
            self._daemons[name] = subprocess.Popen(
                command, env=os.environ | self.variables, stdout=log, stderr=log
            )

    def _stop(self, name):
        daemon = self._daemons.pop(name)
        daemon.terminate()
        daemon.wait(30)
