"""clickfs through a real FUSE mount: from a shell, and as the monitor's transport."""

import errno
import os
import signal
import stat
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from driver_harness import TIMEOUT, scratch_folder, serving, wait_until  # noqa: F401
from ppm.clickfs import ClickFs, connect
from ppm.clickfs.files import Reader, Writer
from ppm.clickfs.mount import MountError, serve
from ppm.clickfs.operations import MAX_OPEN_FILES
from ppm.clickfs.tree import Handler
from ppm.handlers import ControlSocket, HandlerError, Handlers, RouterError
from support.mounts import is_mounted, mounted, need_fuse

CONTROL, CLICK = Path("control"), Path("click")
GRAPH = """s :: InfiniteSource(LIMIT 3) -> c :: Counter -> w :: Switch => Discard, Discard;
           Idle -> path :: { input -> inner :: { input -> n :: Null -> output } -> output } -> Idle;
           version :: Idle; c/class :: Idle"""


@contextmanager
def router(driver, graph=GRAPH):
    Path("graph.click").write_text(graph)
    with serving(driver, "-R", "graph.click") as (process, _):
        yield process


@pytest.fixture
def direct(driver):
    """The control socket of a router that is mounted on `click`."""
    with router(driver), mounted(CONTROL, CLICK), ControlSocket(CONTROL) as socket:
        wait_until(lambda: socket.read("c.count") == "3")
        yield socket


def shell(script, program="bash"):
    command = [program, "-c", script]
    environment = {**os.environ, "LC_ALL": "C"}
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=TIMEOUT)


def output(script, program="bash"):
    result = shell(script, program)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def complaint(script, program="bash"):
    result = shell(script, program)
    assert result.returncode != 0
    return result.stderr


def names(folder):
    return set(os.listdir(CLICK / folder))


def test_layout(direct):
    def handlers(name):
        return {line.split()[0] for line in direct.read(name).splitlines()}

    elements = direct.read("list").splitlines()[1:]
    assert names("") == handlers("handlers") | {e.split("/")[0] for e in elements} | {".h", ".e"}
    assert names(".h") == handlers("handlers")
    assert names("w") - {".h"} == names("w/.h") == names(".e/2") == handlers("w.handlers")
    assert (names("path"), names("path/inner")) == ({"inner"}, {"n"})
    assert names(".e") == {str(number) for number in range(len(elements))}
    assert output("cat click/path/inner/n/class click/.e/1/name") == "Null\nc\n"
    # An element hides the handler of its name, except in `.h`.
    assert output("cat click/version/class click/c/class/class") == "Idle\nIdle\n"
    assert output("cat click/c/.h/class click/.h/version").split() == [
        "Counter",
        direct.read("version"),
    ]
    modes = {
        "": "dr-x------",
        "c/count": "-r--------",
        "c/reset": "--w-------",
        "w/switch": "-rw-------",
    }
    assert {name: stat.filemode((CLICK / name).stat().st_mode) for name in modes} == modes
    for absent in ["absent", "c/absent", "path/.h", "path/name", ".e/99", ".e/01", "1", "a b"]:
        assert not (CLICK / absent).exists()


def test_cat_and_echo(direct):
    for program in ["bash", "sh"]:
        for write in ["echo 1 >", "printf 1 >", "env echo 1 >", "echo 1 | cat >"]:
            script = f"echo 0 > click/w/switch; {write} click/w/switch; cat click/w/switch"
            assert output(script, program) == "1\n"
        assert complaint("echo left > click/w/switch", program)
    assert output("cat click/c/count click/c/config") == "3\n"
    assert output(": > click/c/reset; cat click/c/count") == "0\n"
    assert output("echo > click/s/reset") == ""
    wait_until(lambda: direct.read("c.count") == "3")
    refusals = {
        "echo left > click/w/switch": "Invalid argument",
        "env printf left > click/w/switch": "Invalid argument",
        "echo 'Idle ->' | cat > click/hotconfig": "Invalid argument",
        "head -c 65537 /dev/zero > click/c/reset": "File too large",
        "echo 1 > click/c/count": "Permission denied",
        "echo 0 >> click/w/switch": "Permission denied",
        "cat click/c/reset": "Permission denied",
        "cat click/c/absent": "No such file",
    }
    for script, message in refusals.items():
        assert message in complaint(script), script
    assert complaint("touch click/c/reset") and complaint("echo 1 > click/c/absent")
    assert (direct.read("w.switch"), direct.read("c.count")) == ("1", "3")


def test_a_hot_swap_arrives_whole(direct):
    Path("middle").write_text("Counter ->\n")
    assert complaint("cat absent > click/hotconfig")
    assert not (CLICK / "new").exists()
    output("{ echo 'Idle -> new ::'; cat middle; echo Discard; } > click/hotconfig")
    wait_until((CLICK / "new").exists)
    assert output("cat click/config click/new/count") == "Idle -> new ::\nCounter ->\nDiscard\n0\n"
    assert "c" not in names("")
    assert "No such file" in complaint("cat click/c/count")


def test_an_open_file_is_one_snapshot(driver):
    graph = "Idle;" + "".join(f"\n// line {number}" for number in range(250_000))
    with router(driver, graph), mounted(CONTROL, CLICK), connect(CLICK) as fs:
        assert fs.read_bytes("config") == graph.encode()
        with (CLICK / "config").open("rb", buffering=0) as file:
            start = file.read(10)
            fs.write("hotconfig", "Idle")
            wait_until(lambda: fs.read("config") == "Idle")
            assert start + file.read() == graph.encode() + b"\n"


def test_raw_handlers_are_untouched(click):
    """Of the stock elements, only Click's InfiniteSource has a raw handler to read."""
    with router(click), mounted(CONTROL, CLICK), connect(CLICK) as fs:
        for value in [bytes(range(256)), b"\0\xff\n"]:
            Path("in").write_bytes(value)
            output("cat in > click/s/data; cat click/s/data > out")
            assert Path("out").read_bytes() == fs.read_bytes("s.data") == value


def test_an_interrupted_write_calls_nothing(direct, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with connect(CLICK) as fs:
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(os, "write", interrupt)
            fs.write("c.reset", "1")
        assert fs.read("c.count") == "3"


def outcome(call, *arguments):
    try:
        return call(*arguments)
    except (HandlerError, ValueError) as error:
        return type(error)


def test_both_transports_agree(direct):
    Path("secret").write_text("outside")
    reads = ["version", "list", "c.count", "c.class", "c.config", "path/inner/n.name", "2.name"]
    reads += ["c.reset", "c.absent", "absent.name", "path.name", "99.name", "c", "c.", "", "a b"]
    reads += ["../secret", "c.../../../secret", "c.x/../../../../secret", "/c.count", "c\0.name"]
    writes = [("w.switch", "1"), ("w.switch", "left"), ("w.switch", ""), ("c.count", "1")]
    writes += [("c.absent", ""), ("hotconfig", "Idle ->"), ("c.x/../../../../secret", "")]
    writes += [("c.reset", bytes(size)) for size in (0, 65536, 65537)]
    with connect(CLICK) as fs, connect(CONTROL) as socket:
        assert (type(fs), type(socket)) == (ClickFs, ControlSocket)
        assert fs.elements() == socket.elements()
        for name in reads:
            assert outcome(fs.read_bytes, name) == outcome(socket.read_bytes, name), name
        for write in writes:
            assert outcome(fs.write, *write) == outcome(socket.write, *write), write[0]
        fs.write("w.switch", "0")
        assert socket.read("w.switch") == "0"
    assert Path("secret").read_text() == "outside"
    with ExitStack() as files:
        for _ in range(MAX_OPEN_FILES):
            files.enter_context((CLICK / "list").open("rb"))
        assert "Too many open files" in complaint("cat click/list")
    assert output("cat click/c/name") == "c\n"


def test_the_mount_outlives_its_router(driver):
    with ExitStack() as stack:
        with router(driver) as process:
            stack.enter_context(mounted(CONTROL, CLICK, timeout=3))
            fs = ClickFs(CLICK)
            process.send_signal(signal.SIGSTOP)
            os.waitpid(process.pid, os.WUNTRACED)
            with pytest.raises(RouterError):
                fs.read("c.name")
            process.send_signal(signal.SIGCONT)
            assert fs.read("c.class") == "Counter"
            held = stack.enter_context((CLICK / "w/switch").open("wb", buffering=0))
        with router(driver, GRAPH + "; new :: Idle"):
            held.write(b"1\n")
            assert (fs.read("w.switch"), fs.read("new.class")) == ("1", "Idle")
        assert "Host is down" in complaint("cat click/list")
        for call in [
            lambda: fs.write("c.reset"),
            lambda: fs.read("c.name"),
            lambda: connect(CLICK),
        ]:
            with pytest.raises(RouterError):
                call()
        with router(driver):
            assert fs.read("w.switch") == "0"


@pytest.mark.parametrize("ending", ["SIGTERM", "SIGINT", "unmount"])
def test_endings_leave_nothing_mounted(driver, ending):
    with router(driver), mounted(CONTROL, CLICK) as mount, connect(CLICK) as fs:
        if ending == "unmount":
            output("fusermount3 -u click")
        else:
            mount.send_signal(signal.Signals[ending])
        assert mount.wait(TIMEOUT) == 0
        assert not is_mounted(CLICK)
        with pytest.raises(RouterError, match="no clickfs is mounted"):
            fs.read("c.count")


def test_a_killed_mount(driver):
    with router(driver), mounted(CONTROL, CLICK) as mount, connect(CLICK) as fs:
        with pytest.raises(MountError, match="something is mounted"):
            serve(CONTROL, CLICK)
        mount.kill()
        mount.wait()
        with pytest.raises(RouterError):
            fs.read("c.count")
        with pytest.raises(RouterError):
            connect(CLICK)
        with pytest.raises(MountError, match="fusermount3 -u"):
            serve(CONTROL, CLICK)
    assert not is_mounted(CLICK)


def test_other_users_are_kept_out(direct):
    if os.geteuid() != 0:
        pytest.skip("acting as another user needs root")
    Path("public").write_text("yes")
    Path("public").chmod(0o644)
    Path().chmod(0o755)
    command = ["cat", "public", "click/c/count"]
    result = subprocess.run(command, user=65534, group=65534, capture_output=True, timeout=TIMEOUT)
    assert (result.returncode, result.stdout) == (1, b"yes")


def test_mount_errors_say_what_to_do(monkeypatch):
    Path("file").touch()
    for folder, message in {"absent": "mkdir", "file": "not a directory", ".": "not empty"}.items():
        with pytest.raises(MountError, match=message):
            serve(CONTROL, Path(folder))
    CLICK.mkdir()
    with monkeypatch.context() as patch, pytest.raises(MountError, match="scripts/setup mount"):
        patch.setitem(sys.modules, "mfusepy", None)
        serve(CONTROL, CLICK)
    need_fuse()
    with pytest.raises(MountError, match="start the router"):
        serve(CONTROL, CLICK)


class Recorder(Handlers):
    """A router with values that no stock element has."""

    def __init__(self, value=b""):
        self.value, self.writes = value, []

    def close(self):
        pass

    def read_bytes(self, handler):
        return self.value

    def write(self, handler, value=b""):
        self.writes.append(value)


@pytest.mark.parametrize(
    ("flags", "value", "expected"),
    [("r", b"1", b"1\n"), ("r", b"1\n", b"1\n"), ("r", b"", b""), ("r%", b"\0\xff", b"\0\xff")],
)
def test_only_text_gains_a_newline(flags, value, expected):
    assert Reader(Recorder(value), Handler("e.h", flags)).read(9, 0, room=9) == expected


def test_snapshots_are_bounded():
    with pytest.raises(OSError) as caught:
        Reader(Recorder(bytes(10)), Handler("e.h", "r%")).read(1, 0, room=9)
    assert caught.value.errno == errno.ENOMEM


OPENER, CHILD = 1, 2


@pytest.mark.parametrize(
    ("name", "flags", "steps", "sent", "errors"),
    [
        ("e.h", "w", [OPENER, b"1\n", OPENER, OPENER], [b"1"], []),
        ("e.h", "w", [OPENER, OPENER], [b""], []),
        ("e.h", "w", [b"1", CHILD, b"2", CHILD], [b"12"], []),
        ("e.h", "w", [b"1\n2\n", b"3\n", OPENER], [b"1\n2\n3"], []),
        ("e.h", "w", [b"1\n", b"2\n", OPENER], [b"1"], [errno.EALREADY]),
        ("e.h", "w", [bytes(65536), b"1", OPENER], [], [errno.EFBIG]),
        ("e.config", "rw", [b"1,\n", b"2\n", OPENER], [b"1,\n2"], []),
        ("e.h", "w%", [b"1\n", b"2\n", OPENER], [b"1\n2\n"], []),
        ("e.h", "w%", [OPENER, OPENER], [], []),
    ],
)
def test_a_value_is_sent_once(name, flags, steps, sent, errors):
    """Each step is data to write, or the process that closes a descriptor."""
    recorder, offset, raised = Recorder(), 0, []
    writer = Writer(recorder, Handler(name, flags), OPENER)
    for step in steps:
        try:
            if isinstance(step, bytes):
                writer.write(step, offset)
                offset += len(step)
            else:
                writer.flush(step)
        except OSError as error:
            raised.append(error.errno)
    writer.release()
    assert (recorder.writes, raised) == (sent, errors)
