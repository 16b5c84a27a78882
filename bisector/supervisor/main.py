"""The supervisor is the parent process of one trial.

It takes a request from its `Link`, and gives back raw facts.
"""

import os
import select
import sys
import time

from . import meters, processes
from .link import Abandoned, Link
from .output import COMPARED_BYTES, Output
from .workspace import Workspace

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from typing import Any, NoReturn

    from .confinement import Confinement

    Record = dict[str, Any]
else:
    import _signal as signal

_REFUSED = b"refused: "  # by the kernel, as opposed to a command that cannot start
_ENDED = os.WEXITED | os.WNOHANG | os.WNOWAIT
_STOPS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}


def variables(request: "Record", space: Workspace) -> "dict[bytes, bytes]":
    env = dict(os.environ) if request["contained"] else {}
    env.update(HOME=space.home, TMPDIR=space.temp, BISECTOR_RECORDS=space.records)
    if processes.read("/proc/sys/kernel/yama/ptrace_scope").strip() == b"1":
        env["BISECTOR_TRACER"] = str(os.getpid())
    if request.get("all_tests"):
        env["BISECTOR_ALL_TESTS"] = "1"
    if request.get("confined"):
        env["BISECTOR_CONFINED"] = "1"
    if request.get("binaries"):
        env["BISECTOR_BINARIES"] = "1"
    if request.get("traced"):
        env["BISECTOR_TRACED"] = " ".join(request["traced"])
    env.update(request["env"])
    own = [request["environment"] + "/bin", request["host_tools"]]
    env["PATH"] = ":".join([*own, env.get("PATH") or os.defpath])
    return {_raw(name): _raw(value) for name, value in env.items() if value is not None}


def _raw(text: str) -> bytes:
    # Python 3.6 with no locale takes the file system for ASCII.
    return text.encode("utf-8", "surrogateescape")


def _refuse_foreign_script(name: bytes, path: bytes) -> None:
    own, foreign = (os.path.join(folder, name) for folder in path.split(b":")[:2])
    if b"/" not in name and os.path.isfile(foreign) and not os.path.isfile(own):
        raise OSError(0, "it is not installed in the environment")


def _sandboxes(request: "Record", space: Workspace) -> "list[list[str] | None]":
    """List the sandboxes to try, the tightest first.

    Each is the only folders that the case may write to, or empty to protect just its environment.
    None is no sandbox.
    """
    if not request["sandbox"]:
        return [None]
    if not request.get("confined"):
        return [[], None]
    tightest = [] if "files" in request["allowed"] else [space.root, space.top]
    return [tightest, [], None] if request["consented"] else [tightest]


def _become_case(
    request: "Record",
    space: Workspace,
    only: "list[str] | None",
    confinement: "Confinement | None",
    pipes: "list[int]",
    errors: int,
) -> "NoReturn":
    try:
        os.setsid()
        if only is not None:
            from . import sandbox

            try:
                protected = request["environment"], request["read_only"]
                sandbox.enter(*protected, space.layer, request["writable"], only)
            except OSError:
                os.write(errors, _REFUSED + b"no read-only mounts, which need Linux 5.12")
                os._exit(127)
        os.chdir(space.work)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(pipes[-1], 1)
        os.dup2(pipes[0], 2)
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        try:
            with open("/proc/self/oom_score_adj", "wb") as file:
                file.write(b"1000")  # when memory runs out, the case goes before we do
        except OSError:
            pass
        command = [_raw(word) for word in request["command"]]
        env = variables(request, space)
        _refuse_foreign_script(command[0], env[b"PATH"])
        refusal = confinement and confinement.in_case()
        if refusal:
            os.write(errors, _REFUSED + refusal.encode())
        else:
            os.execvpe(command[0], command, env)
    except BaseException as error:
        os.write(errors, _raw(getattr(error, "strerror", None) or repr(error)))
    finally:
        os._exit(127)


def _start(
    request: "Record",
    space: Workspace,
    only: "list[str] | None",
    confinement: "Confinement | None",
    pipes: "list[int]",
) -> "tuple[int, bytes]":
    """Start the case. Return its pid and, if it could not start, the reason."""
    reader, writer = os.pipe()
    pid = confinement.fork() if confinement else os.fork()
    if not pid:
        _become_case(request, space, only, confinement, pipes, writer)
    os.close(writer)
    error = os.read(reader, 1000)
    os.close(reader)
    if error:
        os.waitpid(pid, 0)
    return pid, error


def _listen_for_children() -> int:
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer)
    # Only the end of standard input stops us, so that the case is always cleaned up.
    for number in (signal.SIGCHLD, signal.SIGUSR1, signal.SIGUSR2, *_STOPS):
        signal.signal(number, lambda *_: None)
    return reader


def _reap(pid: int, facts: "Record", peak: meters.Peak) -> None:
    while facts["status"] is None:
        ended, status, usage = os.wait4(-1, os.WNOHANG)
        if not ended:
            return
        facts["peak"] = max(facts["peak"], usage.ru_maxrss * 1024)
        facts["cpu"] += usage.ru_utime + usage.ru_stime
        peak.ended(usage.ru_maxrss * 1024)
        if ended == pid:
            facts["status"] = status


def _watch(
    request: "Record",
    space: Workspace,
    outputs: "list[Output]",
    wakeups: int,
    facts: "Record",
    link: Link,
) -> None:
    """Wait until the case ends or reaches a limit. Time lost to other work does not count."""
    timeout, idle, memory = request["timeout"], request["idle_timeout"], request["memory"]
    tick = 0.02 if request["measured"] else 0.04 if memory or request["devices"] else 0.1
    starvation, peak = meters.Starvation(), meters.Peak()
    start = sampled = time.monotonic()
    spoke = 0.0
    while facts["status"] is None and not facts["limit"]:
        wait = max(0.0, sampled + tick - time.monotonic())
        # A case that is small and quick must still be seen once.
        wait = min(wait, 0.002 + (time.monotonic() - start) / 2)
        pipes = [pipe for output in outputs for pipe in output.pipes]
        ready = select.select([0, wakeups, *pipes], [], [], wait)[0]
        if 0 in ready:
            link.listen()
        heard = sum(output.read() for output in outputs)
        if wakeups in ready and not _STOPS.isdisjoint(os.read(wakeups, 4096)):
            facts["signalled"] = True
        now = time.monotonic()
        if wakeups in ready and os.waitid(os.P_PID, facts["pid"], _ENDED):
            # The last chance to read how long it waited for a core.
            starvation.sample(list(processes.descendants()), now - sampled, tick)
            sampled = now
        elif not ready and now < sampled + tick:
            peak.sample([facts["pid"]])
        _reap(facts["pid"], facts, peak)
        due = facts["status"] is None and now >= sampled + tick
        if due:
            pids = list(processes.descendants())
            starvation.sample(pids, now - sampled, tick)
            peak.sample(pids)
            sampled = now
            facts["free_bytes"] = min(facts["free_bytes"], space.free_bytes())
            if request["devices"] and not facts["used_device"]:
                facts["used_device"] = any(meters.open_devices(p, request["devices"]) for p in pids)
        fair = now - start - starvation.lost
        facts.update(seconds=now - start, lost=starvation.lost)
        facts["silence"] = max(facts["silence"], fair - spoke)
        if heard:
            spoke = fair
        if not due:
            continue
        if memory and meters.exceeds_memory(pids, memory):
            facts["limit"] = "memory"
        elif fair >= timeout:
            facts["limit"] = "wall"
        elif idle and fair - spoke >= idle:
            facts["limit"] = "idle"
        elif now - start >= timeout * request["patience"]:
            facts["limit"] = "starved"
        facts["limit"] = link.settle(facts["limit"])
    facts["cpu"] += meters.cpu_seconds(list(processes.descendants()))
    facts["together"] = peak.bytes or facts["peak"]


def _open_outputs(request: "Record") -> "tuple[list[Output], list[int]]":
    """Return the log and, if it is kept apart, standard output; and their pipes' other ends."""
    excerpts = None
    if request.get("metric"):
        from .excerpts import Excerpts

        excerpts = Excerpts(*request["metric"])
    reader, writer = os.pipe()
    outputs, writers = [Output(reader, excerpts=excerpts)], [writer]
    if request["stdout_apart"]:
        reader, writer = os.pipe()
        outputs.append(Output(reader, COMPARED_BYTES))
        writers.append(writer)
    return outputs, writers


def _comparable(printed: bytes, request: "Record", space: Workspace) -> bytes:
    """Name the paths that the tool chose, and spell out the bytes that a text file would lose."""
    environment = request["environment"]
    paths = {path: "<cache %s>" % name for name, path in request["caches"].items()}
    paths[request["env"].get("BISECTOR_SOURCE_DIR")] = "<source>"
    paths[os.path.dirname(os.__file__)] = "<stdlib>"
    paths[environment] = "<environment>"
    paths["%s/lib/python%d.%d" % (environment, *sys.version_info[:2])] = "<environment>/lib/python"
    paths[request["host_tools"]] = "<tools>"
    paths[space.root] = "<trial>"
    paths[space.top] = "<folder>"
    for path in sorted(filter(None, paths), key=len, reverse=True):
        for spelled in (os.path.realpath(path), path):
            printed = printed.replace(_raw(spelled), _raw(paths[path]))
    return printed.decode("utf-8", "backslashreplace").replace("\r\n", "\u240d\n").encode()


def _supervise(
    request: "Record", space: Workspace, confinement: "Confinement | None", link: Link
) -> "Record":
    link.fill(space, request)
    if confinement:
        confinement.prepare(space)
    processes.adopt_orphans()
    wakeups = _listen_for_children()
    outputs, writers = _open_outputs(request)
    output = outputs[0]
    kills = meters.oom_kills(request["own_cgroup"])
    for only in _sandboxes(request, space):
        pid, error = _start(request, space, only, confinement, writers)
        if not error.startswith(_REFUSED):
            break
    else:
        return {"unconfined": error[len(_REFUSED) :].decode()}
    sandboxed = only is not None
    for writer in writers:
        os.close(writer)
    facts: Record = {
        "pid": pid,
        "status": None,
        "limit": None,
        "start_error": error,
        "processes": [],
        "cpu": 0.0,
    }
    facts.update(
        seconds=0.0, lost=0.0, silence=0.0, peak=0, used_device=False, free_bytes=space.free_bytes()
    )
    if not error:
        _watch(request, space, outputs, wakeups, facts, link)
    link.ended(facts)
    for each in outputs:
        each.drain()
    if len(outputs) > 1:
        facts["stdout"] = _comparable(outputs[1].log(), request, space)
    facts.update(log=output.log(), records=space.read_records(), folder=space.work)
    facts["top"] = space.top
    facts["cached"] = space.is_cached()
    facts["warming"] = facts["limit"] in ("wall", "idle") and space.was_filling_caches(
        facts["seconds"] / 4
    )
    if facts["limit"] not in (None, "starved"):
        from . import gpus, stacks

        quick = facts["limit"] == "memory"
        if request["gpu_query"] and not quick and not request["hurried"]:
            pids = list(processes.descendants())
            facts["holders"] = [p for p in pids if meters.open_devices(p, request["devices"])]
            facts["gpus"] = gpus.sample(request["gpu_query"], 3)
        # Where a rank waited for one that failed is only background, and worth no native frames.
        tracer = [] if facts["limit"] == "peer" else request["tracer"]
        facts["processes"] = stacks.take(output, space.records, tracer, quick, request["hurried"])
    link.wait_for_others()
    facts["unkillable"] = processes.kill_all()
    facts["notes"] = space.read_notes()
    if confinement:
        facts["attempts"] = confinement.attempts()
    at_exit = os.fsdecode(facts["notes"].get("devices", b"")).split()
    facts["used_device"] |= any(name in at_exit for name in request["devices"])
    if facts["status"] != 0 or "tests" in facts["notes"]:
        from .places import look_up

        texts = [content for _, content in facts["records"]]
        for process in facts["processes"]:
            texts += [process["frames"], *(dump for _, dump in process["dumps"]), process["trace"]]
        facts["places"] = look_up(texts, space.work)
        facts["oom_killed"] = meters.oom_kills(request["own_cgroup"]) > kills
        facts["free_bytes"] = min(facts["free_bytes"], space.free_bytes())
        facts["vanished"] = space.has_lost_folders()
    facts["artifacts"], facts["large_artifacts"] = space.read_artifacts(request["artifacts"])
    facts.update(stdlib=os.path.dirname(os.__file__), sandboxed=sandboxed)
    # Even from outside a sandbox, the cache can be deleted.
    if request["fingerprints"] and (not sandboxed or facts["status"] != 0):
        from . import sandbox

        facts["fingerprint"] = sandbox.fingerprint(request["environment"])
    return facts


def main(link: "Link | None" = None) -> None:
    link, space = link or Link(), None
    facts: Record = {}
    try:
        request = link.request()
        confinement = None
        if request.get("confined"):
            from .confinement import Confinement

            confinement = Confinement(request)
        refusal = confinement and confinement.enter()
        if refusal:
            facts = {"unconfined": refusal}
        else:
            space = Workspace(request["temp"])
            facts = _supervise(request, space, confinement, link)
    except Abandoned:
        pass
    except OSError as error:
        facts = {"error": str(error)}
    finally:
        if "unkillable" not in facts:
            processes.kill_all()
        if space:
            space.remove()
    if not facts:
        link.abandon()
        return
    try:
        link.reply(facts)
    except (BrokenPipeError, Abandoned):
        pass
    os._exit(0)
