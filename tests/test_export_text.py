"""Text as a database holds it after loading the file that the model was fitted on."""

import sqlite3

import duckdb
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracles import random_frame

import logitkit as lk


@pytest.mark.parametrize("terms", ["g", "I(g == 'a')"])
def test_spaces_round_a_level_and_blank_cells(tmp_path, terms):
    frame = random_frame(0).assign(g=lambda d: np.where(d.u < 2, " ", " " + d.g))
    frame.to_csv(path := tmp_path / "d.csv", index=False)
    model = lk.fit(f"y ~ x + {terms}", path, missing="drop")
    with pytest.warns(lk.LogitkitWarning, match="could not be scored"):
        expected = model.predict_proba(path, invalid="nan")
    frame.to_sql("t", database := sqlite3.connect(":memory:"))
    in_sqlite = pd.read_sql(f"SELECT {model.to_sql('sqlite')} AS h FROM t", database)
    database.close()
    in_duckdb = duckdb.from_df(frame).query("t", f"SELECT {model.to_sql()} AS h FROM t").df()
    assert_allclose([in_sqlite.h, in_duckdb.h], [expected, expected], rtol=1e-12)
