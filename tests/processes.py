"""Scripts in processes of their own. Importing torch takes seconds, so they are forked from a server that has it."""

import multiprocessing
import os
import runpy
import socket
import sys
import tempfile
from pathlib import Path

CONTEXT = multiprocessing.get_context("spawn" if sys.platform == "win32" else "forkserver")
CONTEXT.set_forkserver_preload(["torchvision", "pairdata._api"])


def _as_main(folder, arguments, environment, logs):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    for stream in (1, 2):
        os.dup2(os.open(f"{logs}/{stream}", os.O_WRONLY | os.O_CREAT), stream)
    multiprocessing.set_start_method(None, force=True)
    tempfile.tempdir, sys.argv = None, arguments
    runpy.run_path(os.path.abspath(arguments[0]), run_name="__main__")


def run_together(folder, arguments, environments):
    """Run a script at once in each environment, and return what each wrote to stdout and to stderr."""
    with tempfile.TemporaryDirectory() as top:
        logs, processes = [tempfile.mkdtemp(dir=top) for _ in environments], []
        for log, more in zip(logs, environments, strict=True):
            environment = {name: str(value) for name, value in (os.environ | more).items()}
            processes.append(CONTEXT.Process(target=_as_main, args=(folder, [*map(str, arguments)], environment, log)))
            processes[-1].start()
        for process in processes:
            process.join(280)
            process.kill()
        written = [tuple(Path(log, name).read_text() for name in "12") for log in logs]
    assert [process.exitcode for process in processes] == [0] * len(logs), "\n".join(err for _, err in written)
    return written


def run(folder, *arguments, **environment):
    """What a script prints."""
    return run_together(folder, arguments, [environment])[0][0]


def run_on_two_ranks(folder, *arguments, **environment):
    """The same for rank 0 of two, with the variables that torchrun sets."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free.getsockname()[1], "GLOO_SOCKET_IFNAME": "lo"}
    shared |= {"WORLD_SIZE": 2, "LOCAL_WORLD_SIZE": 2, "CUDA_VISIBLE_DEVICES": "", **environment}
    return run_together(folder, arguments, [shared | {"RANK": k, "LOCAL_RANK": k} for k in range(2)])[0][0]
