"""A throwaway Postgres cluster, made with the machine's own programs. Works as root too."""

import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path
from uuid import uuid4

import psycopg


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def programs():
    """The folder that holds initdb, or None."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return found and Path(found).resolve().parent


class Cluster:
    def __init__(self, *settings):
        self.folder, self.port, self.settings = Path(tempfile.mkdtemp(prefix="rowcall-pg-")), free_port(), settings
        # Postgres refuses to run as root.
        self.user = "nobody" if os.geteuid() == 0 else None
        if self.user:
            shutil.chown(self.folder, self.user)

    def _run(self, program, *arguments):
        command = [programs() / program, "-D", self.folder / "data", *arguments]
        subprocess.run(command, user=self.user, cwd=self.folder, check=True, stdout=subprocess.DEVNULL)

    def __enter__(self):
        self._run("initdb", "-U", "rowcall", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync")
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        settings = (f"port={self.port}", "listen_addresses=127.0.0.1", "unix_socket_directories=''", *self.settings)
        self._run("pg_ctl", "-w", "-l", self.folder / "log", "-o", " ".join(f"-c {each}" for each in settings), "start")

    def stop(self):
        self._run("pg_ctl", "-w", "-m", "immediate", "stop")

    def url(self, database="postgres"):
        return f"postgresql://rowcall@127.0.0.1:{self.port}/{database}"

    def new_database(self, template="template1"):
        name = f"db_{uuid4().hex}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        return self.url(name)


def query(space, statement):
    with psycopg.connect(space.warehouse, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None
