"""Running a function in a forked child that has fewer rights or less room than the tests."""

import multiprocessing
import os
import resource
import traceback
import warnings
from pathlib import Path

_NOBODY = 65534
_PATIENCE_SECONDS = 300


def in_child(function):
    """What `function` returns. It fails if the child raises, hangs or dies."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_answer, args=(sender, function))
    with receiver:
        with sender, warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)
            child.start()
        try:
            assert receiver.poll(_PATIENCE_SECONDS), "the child hangs"
            failure, result = receiver.recv()
        except EOFError:
            child.join()
            raise AssertionError(f"the child died with exit code {child.exitcode}") from None
        finally:
            child.kill()
            child.join()
    assert failure is None, failure
    return result


def _answer(sender, function):
    try:
        sender.send((None, function()))
    except BaseException:
        sender.send((traceback.format_exc(limit=-6), None))


def unprivileged(folder, function):
    """Permissions do not bind root. So root gives `folder` to a user without rights, and the child becomes that user.

    That user may be unable to read Python's own files, so whatever `function` imports must be loaded already.
    """

    def as_nobody():
        if os.geteuid() == 0:
            for path in [folder, *folder.rglob("*")]:
                os.chown(path, _NOBODY, _NOBODY, follow_symlinks=False)
            os.setgroups([])
            os.setgid(_NOBODY)
            os.setuid(_NOBODY)
        os.environ["POTATO_CACHE"] = str(folder / "cache")
        return function()

    return in_child(as_nobody)


def capped(function, megabytes=512, seconds=20):
    """The child may map so much more memory than it starts with, and is killed after so much processor time."""

    def under_caps():
        mapped = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (mapped + (megabytes << 20),) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        return function()

    return in_child(under_caps)
