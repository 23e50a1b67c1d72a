"""Running the command line in this process."""

import contextlib
import io
import json
from typing import NamedTuple

from potato_core.cli import main


class Result(NamedTuple):
    status: int
    stdout: str
    stderr: str

    def json(self):
        """The output, which must be strict JSON."""
        return json.loads(self.stdout, parse_constant=_refuse)


def run_cli(*arguments, status=0):
    """Run `potato` with these arguments, paths included. It must exit with `status`, unless that is None."""
    stdout, stderr = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(stdout), contextlib.redirect_stderr(stderr):
        result = Result(main([str(argument) for argument in arguments]), stdout.getvalue(), stderr.getvalue())
    assert "error: unexpected" not in result.stderr, result.stderr
    assert status in (None, result.status), f"exit status {result.status}\n{result.stdout}{result.stderr}"
    return result


def _refuse(constant):
    raise AssertionError(f"{constant} is not JSON")
