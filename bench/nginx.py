"""nginx with one worker, serving our own replies from files: the limit for any server on this machine."""

import socket
import subprocess
from contextlib import contextmanager

from harness import free_port, scratch_folder, wait_for

_CONFIG = """
daemon off; master_process off; pid nginx.pid; events {{}}
http {{
    access_log off; sendfile on; tcp_nopush on; keepalive_requests 100000000; open_file_cache max=10;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    server {{ listen 127.0.0.1:{port}; root files; }}
}}
"""


def get(name):
    return f"GET /{name} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def serving(files):
    """Gives its URL. `files` maps names to contents."""
    with scratch_folder() as folder:
        port = free_port()
        (folder / "nginx.conf").write_text(_CONFIG.format(port=port))
        (folder / "files").mkdir()
        for name, content in files.items():
            (folder / "files" / name).write_bytes(content)
        with subprocess.Popen(["nginx", "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as process:
            try:
                wait_for(lambda: _is_listening(port), 10)
                yield f"http://127.0.0.1:{port}"
            finally:
                process.terminate()
