"""What Tab does in a real, interactive bash."""

import os
import pty
import select
import subprocess
import termios

from support import BIN, eventually, program


def complete(server, folder, lines):
    """Each line as it stands after a Tab at its end."""
    rc = folder / "rc"
    rc.write_text("""PS1=; eval "$(jsim completion bash)"; bind -x '"\\C-t": echo "$READLINE_LINE" >>lines'""")
    environment = server.environment | {"PATH": f"{BIN}:{os.environ['PATH']}", "TERM": "dumb", "INPUTRC": os.devnull}
    keys = "".join(f"{line}\t\x14\x15" for line in lines)
    bash = program("bash")
    ours, theirs = pty.openpty()
    options = {"stdin": theirs, "stdout": theirs, "stderr": theirs, "start_new_session": True}
    shell = subprocess.Popen([bash, "--rcfile", rc, "-i"], cwd=folder, env=environment, **options)
    # Typed any sooner, the keys would go to the terminal's own line editor.
    eventually(lambda: not termios.tcgetattr(theirs)[3] & termios.ICANON)
    os.write(ours, f"{keys}exit\n".encode())
    while shell.poll() is None:
        if select.select([ours], [], [], 0.1)[0]:
            os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
    return [line.rstrip() for line in (folder / "lines").read_text().splitlines()]


def test_tab_completes_commands_files_ids_and_queues(server, tmp_path):
    (folder := tmp_path / "work").mkdir()
    (folder / "analysis.sh").touch()
    (folder / "data").mkdir()
    server.client.create_queue("night")
    server.client.create_queue("o; touch x")
    server.finished(server.shell("true"))
    server.client.submit(["true"], array="1-2", hold=True)
    expected = {
        "jsim subm": "jsim submit",
        "jsim submit -f an": "jsim submit -f analysis.sh",
        "jsim submit -- sh an": "jsim submit -- sh analysis.sh",
        "jsim run -i an": "jsim run -i analysis.sh",
        "jsim validate an": "jsim validate analysis.sh",
        "jsim submit -C d": "jsim submit -C data/",
        "jsim submit -q n": "jsim submit -q night",
        "jsim queue set n": "jsim queue set night",
        "jsim move 2 n": "jsim move 2 night",
        "jsim jobs -q o": "jsim jobs -q 'o; touch x'",
        "jsim logs 1": "jsim logs 1",
        "jsim cancel A": "jsim cancel A2",
    }
    assert complete(server, folder, expected) == list(expected.values())
