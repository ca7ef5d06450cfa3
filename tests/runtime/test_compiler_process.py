"""A first call on machines as users have them. Whatever happens to the compiler, the server lives."""

import contextlib
import os
import shutil
import signal
import textwrap
from pathlib import Path

import pytest

from sglk._core.loader import runtime
from support.installs import install_compiler, rebuild
from support.sandbox import (
    VARIANTS,
    build_library,
    digests,
    fault,
    finish,
    hiprtc,
    open_to_strangers,
    wait_until,
)

pytestmark = pytest.mark.simulator

FIRST, SECOND, THIRD = VARIANTS[:3]
STRANGER = 54321

PRELUDE = f"""
import hashlib, os, resource, signal, subprocess, sys, threading
from sglk._core.loader import runtime
FIRST, SECOND, THIRD = {VARIANTS[:3]}
def fetch(variant=FIRST):
    try:
        print(hashlib.sha256(runtime.testing.code_object(variant, "gfx942")).hexdigest(), flush=True)
    except RuntimeError as error:
        print("raised", " ".join(str(error).split()), flush=True)
"""

CALL = """
import torch, sgl_kernel
x = torch.randn(4, 16)
{}
assert torch.allclose(sgl_kernel.silu_and_mul(x), torch.nn.functional.silu(x[:, :8]) * x[:, 8:], atol=1e-5)
"""


def start(box, code, **settings):
    return box.start("-c", PRELUDE + textwrap.dedent(code), **settings)


def run(box, code, **settings):
    return finish(start(box, code, **settings)).stdout


def processes():
    """Each one's state and parent, by its id."""
    found = {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            state, parent = path.read_text().rpartition(")")[2].split()[:2]
            found[int(path.parent.name)] = state, int(parent)
    return found


def helpers_of(server):
    """Zombies included."""
    return [pid for pid, (_, parent) in processes().items() if parent == server]


def is_running(pid):
    return processes().get(pid, "Z")[0] != "Z"


def wrapped_hiprtc(box, source):
    """The real one, with the functions of `source` in front of it."""
    library = install_compiler(box.root / "rocm")
    real = f"""
        #include <dlfcn.h>
        #include <cstring>
        #define REAL(f) ((decltype(&f))dlsym(dlopen("{hiprtc()}", RTLD_NOW), #f))
    """
    wrapper = library.with_name("libhiprtc.so")
    return build_library(
        wrapper, real + source, "-Wl,--no-as-needed", hiprtc(), f"-Wl,-rpath,{hiprtc().parent}"
    )


def test_the_server_loads_no_compiler_and_one_process_serves_several_compiles(sandbox):
    server = start(sandbox, "fetch(FIRST); input(); fetch(SECOND); input()")
    server.stdout.readline()
    (helper,) = helpers_of(server.pid)
    print(file=server.stdin, flush=True)
    assert server.stdout.readline() == digests(SECOND)
    assert helpers_of(server.pid) == [helper]
    assert not any(
        name in Path(f"/proc/{server.pid}/maps").read_text() for name in ("hiprtc", "comgr", "LLVM")
    )


def test_a_cache_hit_starts_no_process(sandbox):
    sandbox.bake(VARIANTS)
    no_children = "import pytest; pytest.raises(ChildProcessError, os.waitpid, -1, os.WNOHANG); print('none')"
    assert run(sandbox, CALL.format("") + no_children, SGLK_SIMULATE="gfx942") == "none\n"


def test_an_idle_helper_ends_and_leaves_no_zombie_and_the_next_compile_starts_another(sandbox):
    server = start(sandbox, "fetch(FIRST); input(); fetch(SECOND)")
    server.stdout.readline()
    wait_until(lambda: not helpers_of(server.pid))
    print(file=server.stdin, flush=True)
    assert finish(server).stdout == digests(SECOND)


def test_a_hung_helper_ends_with_its_server_and_removes_its_files(sandbox):
    server = start(sandbox, "fetch()", **fault("hang in compiler"))
    wait_until((sandbox.root / "hung").exists)
    (helper,) = helpers_of(server.pid)
    server.kill()
    wait_until(lambda: not is_running(helper))
    assert list(sandbox.temporary.iterdir()) == []


@pytest.mark.parametrize("is_idle", [True, False])
def test_a_stopped_helper_ends_with_its_server(sandbox, is_idle):
    server = start(sandbox, "fetch(); input()", **{} if is_idle else fault("hang in compiler"))
    server.stdout.readline() if is_idle else wait_until((sandbox.root / "hung").exists)
    (helper,) = helpers_of(server.pid)
    os.kill(helper, signal.SIGSTOP)
    wait_until(lambda: processes()[helper][0] == "T")
    server.kill()
    wait_until(lambda: not is_running(helper))
    assert list(sandbox.temporary.iterdir()) == []


DEATHS = {
    "die in compiler": "its process was killed (SIGKILL",
    "crash in compiler": "its process crashed (Illegal instruction)",
    "exit in compiler": "its process exited with status 3: LLVM ERROR: out of luck",
    "hang in compiler": "no answer within 3 s, and was stopped. If the machine is only slow, raise",
}


@pytest.mark.parametrize("death", DEATHS)
def test_a_dead_compiler_is_an_error_and_the_next_call_tries_again(sandbox, death):
    code = "fetch(); input(); del os.environ['LD_PRELOAD'], os.environ['SGLK_COMPILE_TIMEOUT_S']; fetch()"
    server = start(sandbox, code, SGLK_COMPILE_TIMEOUT_S=3 if "hang" in death else 60, **fault(death))
    error = server.stdout.readline()
    assert f"could not compile {FIRST} for gfx942" in error and DEATHS[death] in error
    assert "TMPDIR" not in error
    assert (helpers_of(server.pid), sandbox.files(), list(sandbox.temporary.iterdir())) == ([], [], [])
    print(file=server.stdin, flush=True)
    assert finish(server).stdout == digests(FIRST)


HOSTS = {
    "ignores SIGCHLD": "signal.signal(signal.SIGCHLD, signal.SIG_IGN)",
    "reaps every child": """
        def reap():
            while True:
                try:
                    os.wait()
                except ChildProcessError:
                    threading.Event().wait(0.001)
        threading.Thread(target=reap, daemon=True).start()""",
    "blocks every signal": "signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())",
    "dies of SIGPIPE": "signal.signal(signal.SIGPIPE, signal.SIG_DFL)",
    "has closed its input and error streams": "os.close(0); os.close(2)",
    "is interrupted by a timer": """
        signal.signal(signal.SIGALRM, lambda *_: None)
        signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
        import atexit; atexit.register(signal.setitimer, signal.ITIMER_REAL, 0)""",
}


@pytest.mark.parametrize("host", HOSTS)
def test_odd_hosts_compile_and_survive_a_dead_compiler(sandbox, host):
    code = f"os.environ['LD_PRELOAD'] = {str(fault('die in compiler')['LD_PRELOAD'])!r}; fetch(SECOND)"
    lines = run(sandbox, f"{textwrap.dedent(HOSTS[host])}\nfetch()\n{code}").splitlines(keepends=True)
    assert lines[0] == digests(FIRST)
    assert lines[1].startswith("raised") and "its process" in lines[1]


def test_signals_that_the_server_handles_do_not_fail_a_compile(sandbox):
    """They reach the helper too when they are sent to a whole cgroup."""
    handled = [signal.SIGTERM, signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, signal.SIGUSR1]
    code = f"[signal.signal(number, lambda *_: None) for number in {list(map(int, handled))}]; fetch()"
    server = start(sandbox, code, **fault("hang in compiler"))
    wait_until((sandbox.root / "hung").exists)
    for pid in (server.pid, *helpers_of(server.pid)):
        for number in handled:
            os.kill(pid, number)
    (sandbox.root / "hung").unlink()
    assert finish(server).stdout == digests(FIRST)


def test_a_forked_child_and_its_parent_compile_side_by_side(sandbox):
    code = """
        fetch(FIRST)
        if (child := os.fork()) == 0:
            runtime.testing.code_object(SECOND, "gfx942")
            os._exit(0)
        fetch(THIRD)
        assert os.waitpid(child, 0)[1] == 0
    """
    assert run(sandbox, code) == digests(FIRST, THIRD)
    assert sandbox.fetch(SECOND, SGLK_NO_COMPILE=1).stdout == digests(SECOND)


def test_the_helper_keeps_none_of_the_servers_descriptors_open(sandbox):
    code = "reader, writer = os.pipe2(os.O_NONBLOCK); fetch(); os.close(writer); print(os.read(reader, 1))"
    assert run(sandbox, code) == digests(FIRST) + "b''\n"


@pytest.mark.parametrize("forks", [True, False])
@pytest.mark.parametrize("lowest", [3, 4, 5])
def test_a_daemon_keeps_the_files_that_it_opens(sandbox, forks, lowest):
    """It closes descriptors that it did not open, so its own get the numbers that an idle helper's had."""
    code = f"""
        import socket
        fetch(FIRST)
        if {forks} and (child := os.fork()):
            os._exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        os.closerange({lowest}, 256)
        pairs = [socket.socketpair() for _ in range(4)]
        fetch(SECOND)
        for sender, receiver in pairs + [pair[::-1] for pair in pairs]:
            sender.send(b"started")
            assert receiver.recv(100) == b"started"
    """
    assert run(sandbox, code) == digests(FIRST, SECOND)


@pytest.mark.parametrize("spare", range(4))
@pytest.mark.parametrize("found", [False, True], ids=["first use", "compiler found"])
def test_a_lack_of_descriptors_is_named_and_passes(sandbox, spare, found):
    code = f"""
        {found} and runtime.compiler(True)
        limits = resource.getrlimit(resource.RLIMIT_NOFILE)
        in_use = len(os.listdir("/proc/self/fd")) - 1
        resource.setrlimit(resource.RLIMIT_NOFILE, (in_use + {spare}, limits[1]))
        fetch()
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
        fetch()
    """
    first, second = run(sandbox, code, SGLK_LOG=None).splitlines(keepends=True)
    assert first == digests(FIRST) or ("Too many open files" in first and "TMPDIR" not in first)
    assert second == digests(FIRST)
    assert list(sandbox.temporary.iterdir()) == []


def test_nothing_is_written_outside_our_cache_so_comgrs_own_cannot_damage_it(sandbox):
    assert run(sandbox, "fetch()", AMD_COMGR_CACHE=1, AMD_COMGR_SAVE_TEMPS=1) == digests(FIRST)
    assert [path for path in sandbox.root.rglob("*") if path.is_file()] == [sandbox.entry(FIRST)]


def test_a_full_home(sandbox):
    result = sandbox.fetch(FIRST, SGLK_CACHE_DIR=None, **fault("ENOSPC"))
    assert result.stdout == digests(FIRST)
    assert "No space left" in result.log("warning")[0]


def test_a_full_temporary_folder(sandbox):
    assert "No space left on device. Set TMPDIR" in run(sandbox, "fetch()", **fault("full temporary folder"))
    assert (sandbox.files(), list(sandbox.temporary.iterdir())) == ([], [])


def test_a_missing_temporary_folder(sandbox):
    assert "No such file or directory. Set TMPDIR" in run(sandbox, "fetch()", TMPDIR=sandbox.root / "absent")
    assert sandbox.files() == []


@pytest.mark.parametrize("name", ["feature%2Ffp8", "a b,'c\"\n-d", os.fsdecode(b"caf\xe9")], ids=ascii)
def test_an_oddly_named_temporary_folder(sandbox, name):
    (folder := sandbox.root / name).mkdir()
    assert run(sandbox, "fetch()", TMPDIR=folder) == digests(FIRST)
    assert list(folder.iterdir()) == []


def test_a_package_that_was_unpacked_without_its_modes(sandbox):
    site = sandbox.root / "site"
    shutil.copytree(Path(runtime.__file__).parent, site / "sglk", copy_function=shutil.copyfile)
    assert run(sandbox, "assert os.getcwd() in runtime.__file__; fetch()", PYTHONPATH=site) == digests(FIRST)


def test_what_is_preloaded_for_the_server_stays_out_of_the_compiler(sandbox):
    """A profiler needs the interpreter's symbols, and a second comgr would register LLVM's options twice."""
    source = 'extern "C" int Py_IsInitialized(); static int started = Py_IsInitialized();'
    profiler = build_library(sandbox.root / "libprofiler.so", source)
    comgr = shutil.copy(runtime.compiler(True).libraries[1], sandbox.root)
    code = f"os.environ['LD_PRELOAD'] = '{profiler} {comgr}'; fetch()"
    assert run(sandbox, code, LD_LIBRARY_PATH=hiprtc().parent) == digests(FIRST)


@pytest.mark.parametrize(
    "limit, value, named",
    [("AS", 120 << 20, "-v 122880"), ("FSIZE", 1024, "-f 1")],
)
def test_a_resource_limit_is_named_and_rocm_is_not_blamed(sandbox, limit, value, named):
    said = run(sandbox, f"resource.setrlimit(resource.RLIMIT_{limit}, ({value}, {value})); fetch()")
    assert f"`ulimit {named}`" in said and "Repair" not in said


UPGRADES = {
    "a link moves": "os.remove('rocm'); os.symlink('new', 'rocm')",
    "a file is rewritten": "open(f'rocm/{name}', 'wb').write(open(f'new/{name}', 'rb').read())",
}


@pytest.mark.parametrize("upgrade", UPGRADES)
def test_after_an_upgrade_old_entries_still_hit_and_new_ones_get_the_new_key(sandbox, upgrade):
    old, new = (install_compiler(sandbox.root / name) for name in ("old", "new"))
    rebuild(new)
    (sandbox.root / "rocm").symlink_to("old")
    sandbox.fetch(FIRST, SECOND, SGLK_HIPRTC_LIBRARY=old)
    code = f"name = {old.name!r}; fetch(FIRST); {UPGRADES[upgrade]}; fetch(SECOND); fetch(THIRD)"
    server = finish(start(sandbox, code, SGLK_HIPRTC_LIBRARY=sandbox.root / "rocm" / old.name))
    assert server.stdout == digests(FIRST, SECOND, THIRD)
    assert len(server.log("compiled")) == 1
    assert sandbox.fetch(THIRD, SGLK_HIPRTC_LIBRARY=new, SGLK_NO_COMPILE=1).stdout == digests(THIRD)


def test_code_is_used_but_not_stored_if_the_compiler_changes_during_the_compile(sandbox):
    library = install_compiler(sandbox.root / "rocm")
    server = start(sandbox, "fetch()", SGLK_HIPRTC_LIBRARY=library, **fault("hang in compiler"))
    wait_until((sandbox.root / "hung").exists)
    Path(shutil.copy(library, sandbox.root)).replace(library)
    (sandbox.root / "hung").unlink()
    assert finish(server).stdout == digests(FIRST)
    assert sandbox.files() == []


def test_a_deleted_working_folder(sandbox):
    before = "os.mkdir('work'); os.chdir('work'); os.rmdir('../work')"
    assert run(sandbox, CALL.format(before) + "fetch()", SGLK_SIMULATE="gfx942") == digests(FIRST)


def test_a_working_folder_that_the_user_may_not_enter(sandbox):
    """As after `sudo -u service` in root's home."""
    before = f"os.mkdir('x'); os.chdir('x'); os.chmod('.', 0); os.geteuid() or os.setuid({STRANGER})"
    code = CALL.format(before) + "fetch()"
    assert run(sandbox, code, SGLK_SIMULATE="gfx942", **open_to_strangers()) == digests(FIRST)


def test_a_compiler_that_refuses_a_second_header_of_its_own_name(sandbox):
    """ROCm 10.2's comgr keeps headers in memory, and fails on a repeated name."""
    source = """
        extern "C" int hiprtcCreateProgram(void** out, const char* text, const char* name, int count,
                                           const char** texts, const char** names) {
          for (int i = 0; i < count; ++i) if (!strcmp(names[i], "hiprtc_runtime.h")) text = "#error";
          return REAL(hiprtcCreateProgram)(out, text, name, count, texts, names);
        }"""
    assert run(sandbox, "fetch()", SGLK_HIPRTC_LIBRARY=wrapped_hiprtc(sandbox, source)) == digests(FIRST)


def test_a_compiler_that_always_includes_its_built_in_header(sandbox):
    """The option that turns the header off is marked for removal. One variant of each kernel is compiled."""
    source = """
        extern "C" int hiprtcCompileProgram(void* program, int count, const char** options) {
          for (int i = 0; i < count; ++i) {
            if (strstr(options[i], "no-builtin-header")) options[i] = "--hiprtc-no-builtin-header-gone";
          }
          return REAL(hiprtcCompileProgram)(program, count, options);
        }"""
    each_kernel = """
for variant in {each.name.partition(".")[0]: each.name for each in runtime.catalogue("gfx1201")}.values():
    assert runtime.testing.code_object(variant, "gfx1201").startswith(b"\\x7fELF")
print("compiled")"""
    variables = {"SGLK_HIPRTC_LIBRARY": wrapped_hiprtc(sandbox, source), "SGLK_SIMULATE": "gfx942"}
    assert run(sandbox, CALL.format("") + each_kernel, **variables) == "compiled\n"


def test_a_missing_library_is_named(sandbox):
    needed = build_library(sandbox.root / "libneeded.so", "", "-Wl,-soname,libneeded.so")
    library = build_library(install_compiler(sandbox.root / "rocm"), "", "-Wl,--no-as-needed", needed)
    said = run(sandbox, "fetch()", SGLK_HIPRTC_LIBRARY=library)
    assert "could not be loaded" in said and "libneeded.so: cannot open shared object file" in said
