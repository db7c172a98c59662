"""A temporary PostgreSQL cluster on 127.0.0.1, for the benchmarks and the tests."""

import os
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

UNPRIVILEGED_USER = "nobody"
"""The owner of the cluster if this process is root, as which PostgreSQL does not run."""


def find_postgres_directory() -> Path | None:
    """Return the directory of the server's programs: on PATH, or else Debian's."""
    path = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    return Path(path).resolve().parent if path else None


@contextmanager
def run_postgres_cluster(user_name: str, password: str) -> Iterator[int]:
    """Run a new cluster that requires `password` of its superuser `user_name`; yield its port."""
    program_directory = find_postgres_directory()
    if program_directory is None:
        raise SystemExit("PostgreSQL's initdb is neither on PATH nor in /usr/lib/postgresql.")
    owner = UNPRIVILEGED_USER if os.name == "posix" and os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory(prefix="reporter-postgres-") as directory:

        def run_program(name: str, *arguments: str) -> None:
            command = [program_directory / name, "--pgdata=data", *arguments]
            subprocess.run(
                command, cwd=directory, user=owner, check=True, stdout=subprocess.DEVNULL
            )

        password_path = Path(directory, "password")
        password_path.write_text(password)
        if owner:
            shutil.chown(directory, owner)
            shutil.chown(password_path, owner)
        run_program(
            "initdb",
            f"--username={user_name}",
            "--pwfile=password",
            "--auth=scram-sha-256",
            "--encoding=UTF8",
            "--no-locale",
            "--no-sync",
        )
        port = _find_free_port()
        options = f"-h 127.0.0.1 -p {port} -c unix_socket_directories= -c fsync=off -c TimeZone=UTC"
        run_program("pg_ctl", "start", "--wait", "--log=server.log", f"--options={options}")
        try:
            yield port
        finally:
            run_program("pg_ctl", "stop", "--mode=immediate")


def _find_free_port() -> int:
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]
