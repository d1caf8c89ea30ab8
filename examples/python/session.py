"""An inline session: runs pieces of code, one after another, in one namespace.

The server writes JSON strings to stdin, one a line: a marker, the working
directory, and then each piece of code. After a piece has run, its output is
followed by the marker and "0" for success or "1" for failure.
"""

import ast
import contextlib
import importlib
import io
import json
import linecache
import os
import sys
import traceback
import types


def execute(code: str, filename: str, namespace: dict[str, object]) -> None:
    """Run code and, as a notebook does, print the value of a last expression."""
    # With this entry, tracebacks and inspect can show the source.
    linecache.cache[filename] = (len(code), None, code.splitlines(True), filename)
    module = ast.parse(code, filename)
    last = module.body[-1] if module.body else None
    if not isinstance(last, ast.Expr):
        exec(compile(module, filename, "exec"), namespace)  # noqa: S102
        return
    module.body.pop()
    statements = compile(module, filename, "exec")
    expression = compile(ast.Expression(last.value), filename, "eval")
    exec(statements, namespace)  # noqa: S102
    sys.displayhook(eval(expression, namespace))


def run(code: str, filename: str, namespace: dict[str, object]) -> str:
    """Run code, and return what went wrong, if anything."""
    importlib.invalidate_caches()  # files and packages may have been added
    try:
        execute(code, filename, namespace)
    except SystemExit as stop:
        return "" if stop.code in (None, 0) else f"SystemExit: {stop.code}\n"
    except BaseException as error:  # noqa: BLE001
        frames = error.__traceback__
        while frames and frames.tb_frame.f_code.co_filename != filename:
            frames = frames.tb_next  # leave out this file's own frames
        return "".join(traceback.format_exception(type(error), error, frames))
    return ""


def reset_streams(output: int) -> None:
    """Give the code an empty stdin, and undo what earlier code did to its streams."""
    empty = os.open(os.devnull, os.O_RDONLY)
    if empty != 0:
        os.dup2(empty, 0)
        os.close(empty)
    os.dup2(output, 1)
    os.dup2(output, 2)
    for fd, name in enumerate(("stdin", "stdout", "stderr")):
        raw = io.FileIO(fd, "w" if fd else "r", closefd=False)
        stream = io.TextIOWrapper(raw, "utf-8", "backslashreplace", write_through=True)
        setattr(sys, name, stream)


def main() -> None:
    """Serve until stdin ends."""
    # These copies stay out of the way of the code, and of programs that it starts.
    requests = os.fdopen(os.dup(0), "rb")
    output = os.dup(1)
    marker: str = json.loads(requests.readline())
    importlib.invalidate_caches()  # its first call may import more modules
    os.chdir(json.loads(requests.readline()))
    sys.path[:] = [os.getcwd(), *filter(None, sys.path)]
    pid = os.getpid()

    # The code gets a real __main__, so that pickle finds the classes it defines.
    module = sys.modules["__main__"] = types.ModuleType("__main__")

    for number, line in enumerate(requests, 1):
        reset_streams(output)
        failure = run(json.loads(line), f"<run {number}>", vars(module))
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(Exception):
                stream.flush()
        with open(output, "wb", closefd=False) as reply:
            reply.write(failure.encode(errors="backslashreplace"))
        if os.getpid() != pid:
            os._exit(bool(failure))  # the code forked, and only the parent may answer
        os.write(output, (marker + ("1" if failure else "0")).encode())


if __name__ == "__main__":
    main()
