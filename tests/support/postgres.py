"""A throwaway Postgres cluster, made with the machine's own programs. Works as root too."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from threading import Thread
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

    def new_database(self, template="template1", options=""):
        name = f"db_{uuid4().hex}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {template} {options}")
        return self.url(name)


def query(space, statement):
    with psycopg.connect(space.warehouse, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


def new_role(space):
    """A role that may log in and has no rights. Roles belong to the cluster, so each has a name of its own."""
    query(space, f"CREATE ROLE {(role := f'role_{uuid4().hex}')} LOGIN")
    return role


def url_of(space, role):
    return space.warehouse.replace("//rowcall@", f"//{role}@")


def run_as(space, role):
    """Have Rowcall connect as an ordinary role, while `query` stays the superuser's."""
    space.write("rowcall.yaml", {"warehouse": url_of(space, role)})


def new_loader(space):
    """Have Rowcall connect as a role that may make its own schemas."""
    role, database = new_role(space), space.warehouse.rpartition("/")[2]
    query(space, f"GRANT CREATE ON DATABASE {database} TO {role}; GRANT CREATE ON SCHEMA public TO {role}")
    run_as(space, role)
    return role


@contextmanager
def pgbouncer(cluster, mode):
    """A pooler in front of the cluster. Gives its port."""
    port, name = free_port(), cluster.folder / f"pgbouncer-{uuid4().hex}"
    name.with_suffix(".users").write_text('"rowcall" ""\n')
    name.with_suffix(".ini").write_text(
        f"[databases]\n* = host=127.0.0.1 port={cluster.port}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n"
        f"listen_port = {port}\nunix_socket_dir =\nauth_type = trust\nauth_file = {name}.users\npool_mode = {mode}\n"
    )
    command = [pgbouncer_program(), name.with_suffix(".ini")]
    with subprocess.Popen(command, user=cluster.user, stderr=subprocess.PIPE, text=True) as pooler:
        try:
            assert any("process up" in line for line in pooler.stderr)
            Thread(target=pooler.stderr.read, daemon=True).start()
            yield port
        finally:
            pooler.terminate()


def pgbouncer_program():
    return shutil.which("pgbouncer", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
