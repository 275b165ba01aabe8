"""Runs exported models in DuckDB, SQLite, PostgreSQL and onnxruntime."""

import contextlib
import os
import shutil
import sqlite3
import subprocess
import tempfile
from pathlib import Path

import duckdb
import numpy as np
import onnx
import onnxruntime
import psycopg
import pyarrow as pa
import pytest

POSTGRES_TYPES = {
    "double": "float8", "float": "float4", "int64": "bigint", "int32": "integer",
    "int16": "smallint", "bool": "boolean", "string": "text",
}  # fmt: skip


def quote(name):
    return '"' + name.replace('"', '""') + '"'


def postgres_programs():
    on_path = shutil.which("initdb")
    found = [Path(on_path)] if on_path else sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    if not found:
        if os.environ.get("CI"):
            pytest.fail("PostgreSQL is required under CI")
        pytest.skip("needs PostgreSQL's initdb, on PATH or under /usr/lib/postgresql")
    return found[-1].resolve().parent


@contextlib.contextmanager
def throwaway_postgres():
    """A connection to a new server, which listens only on a socket in its own folder."""
    programs, user = postgres_programs(), None
    with tempfile.TemporaryDirectory(prefix="pg") as folder:
        if os.geteuid() == 0:  # the server refuses to run as root
            shutil.chown(folder, user := "nobody")

        def run(program, *arguments):
            command = [programs / program, "-D", f"{folder}/data", *arguments]
            done = subprocess.run(command, user=user, cwd=folder, capture_output=True, text=True)
            assert done.returncode == 0, done.stdout + done.stderr

        run("initdb", "-U", "test", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        options = f"-c listen_addresses='' -k {folder} -p 5432 -F"
        run("pg_ctl", "start", "-w", "-l", f"{folder}/log", "-o", options)
        try:
            address = {"host": folder, "port": 5432, "user": "test", "dbname": "postgres"}
            with psycopg.connect(**address, autocommit=True) as connection:
                yield connection
        finally:
            run("pg_ctl", "stop", "-w", "-m", "immediate")


class Database:
    def __init__(self, dialect, connection):
        self.dialect, self.connection = dialect, connection

    def load(self, columns):
        """As the table t. None is NULL, and NaN stays NaN where the engine has it."""
        table, connection = pa.table(columns), self.connection
        rows = zip(*table.to_pydict().values(), strict=True)
        connection.execute("DROP TABLE IF EXISTS t")
        if self.dialect == "duckdb":
            connection.from_arrow(table).create("t")
        elif self.dialect == "sqlite":
            connection.execute(f"CREATE TABLE t ({', '.join(map(quote, columns))})")
            connection.executemany(f"INSERT INTO t VALUES ({', '.join('?' * len(columns))})", rows)
        else:
            fields = (f"{quote(f.name)} {POSTGRES_TYPES[str(f.type)]}" for f in table.schema)
            connection.execute(f"CREATE TABLE t ({', '.join(fields)})")
            with connection.cursor().copy("COPY t FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)

    def query(self, sql):
        cursor = self.connection.execute(sql)
        return [column[0] for column in cursor.description], cursor.fetchall()

    def score(self, model, columns):
        self.load(columns)
        _, rows = self.query(f"SELECT {model.to_sql(self.dialect)} FROM t")
        assert all(p is None or (type(p) is float and 0 <= p <= 1) for row in rows for p in row)
        found = np.array(rows, float)
        return found[:, 0] if found.shape[1] == 1 else found


class OnnxRuntime:
    def session(self, model):
        proto = model.to_onnx()
        onnx.checker.check_model(proto, full_check=True)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        return onnxruntime.InferenceSession(proto.SerializeToString(), options)

    def score(self, model, columns):
        session, feed = self.session(model), {}
        for wanted in session.get_inputs():
            if len(wanted.shape) == 2:
                feed["X"] = np.array([columns[f"x{j}"] for j in range(wanted.shape[1])], float).T
            else:
                values = pa.array(columns[wanted.name]).to_pylist()
                feed[wanted.name] = np.array(values, object if "string" in wanted.type else float)
        return session.run(None, feed)[0]


@contextlib.contextmanager
def open_engine(name):
    if name == "onnx":
        yield OnnxRuntime()
    elif name == "postgres":
        with throwaway_postgres() as connection:
            yield Database(name, connection)
    else:
        module = duckdb if name == "duckdb" else sqlite3
        with contextlib.closing(module.connect(":memory:")) as connection:
            yield Database(name, connection)
