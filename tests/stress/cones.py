"""Which rows are separated, by linear programming: in whole numbers if it is small, else HiGHS.

`margins` has a row for each way in which a direction d could do harm, margins @ d < 0.
"""

import math

import numpy as np
from scipy.optimize import linprog

_EXACT_WORK = 30_000


def separated(margins, is_patient):
    """The rows in which some direction gains, while it harms none."""
    gained = np.zeros(len(margins), bool)
    if not margins.size:
        return gained
    is_exact = margins.size * margins.shape[1] <= _EXACT_WORK * (30 if is_patient else 1)
    rows, gains = (_whole(margins), _by_simplex) if is_exact else (_balanced(margins), _by_highs)
    # Rows that gain can be set aside, since enough of their direction outweighs any harm.
    while not gained.all():
        newly = gains(rows[~gained], rows[~gained].sum(axis=0))
        if newly is None:
            break
        gained[~gained] = newly
    return gained


def limit(margins, gained):
    """Each coefficient's sign in harmless directions (0, ±1 or NaN), and some that fit the rest."""
    rows = _whole(margins)
    gram, last = rows[~gained].T @ rows[~gained], 1
    kept = np.zeros(len(gram), bool)
    for j in range(len(gram)):  # Gauss-Jordan, in which Bareiss' divisions are exact
        if gram[j, j]:
            kept[j], row = True, gram[j].copy()
            gram, last = (gram * row[j] - np.outer(gram[:, j], row)) // last, row[j]
            gram[j] = row
    free = (last * np.eye(len(gram), dtype=int).astype(object) - gram)[:, ~kept]
    free //= np.array([math.gcd(*column) for column in free.T], object)
    cone = np.array([*{tuple(row // (math.gcd(*row) or 1)) for row in rows[gained] @ free}], object)
    up, down = (np.array([_by_simplex(cone, s * f) is not None for f in free]) for s in (1, -1))
    return np.where(up & down, np.nan, 1.0 * up - down), kept


def _whole(margins):
    """Positive factors on rows and columns change no answer."""
    whole = np.zeros(margins.shape, object)
    for j, column in enumerate(margins.T):
        ratios = [value.as_integer_ratio() for value in column.tolist()]
        common = max(below for _, below in ratios)
        whole[:, j] = [above * (common // below) for above, below in ratios]
    return whole


def _balanced(margins):
    rows = margins / [np.median(np.abs(c[c != 0])) if c.any() else 1.0 for c in margins.T]
    return rows / np.maximum(np.abs(rows).max(axis=1, keepdims=True), 1e-300)


def _by_highs(rows, goal):
    """The rows that gain in a harmless direction with goal @ d > 0. None if there is none."""
    options = {"primal_feasibility_tolerance": 1e-10, "presolve": False, "maxiter": 3000}
    found = linprog(-goal, -rows, np.zeros(len(rows)), bounds=(-1, 1), options=options)
    if not found.success:
        raise ArithmeticError("the linear program failed")
    gained = rows @ found.x > 1e-8
    return gained if found.fun < -1e-8 and gained.any() else None


def _by_simplex(rows, goal):
    """The same, by Farkas' lemma: there is none if -goal is a non-negative sum of the rows."""
    table = np.column_stack([rows.T, -goal]) * np.where(goal > 0, -1, 1).astype(object)[:, None]
    sizes = np.abs(table).max(axis=1, initial=1).tolist()
    table *= np.array([max(sizes) // size for size in sizes], object)[:, None]
    table, last = np.vstack([table, table.sum(axis=0)]), 1
    basis = list(range(-len(goal), 0))
    for count in range(10_000):
        costs = table[-1, :-1]
        if not table[-1, -1]:
            return None
        if not (costs > 0).any():
            return costs < 0
        j = np.argmax(costs if count < 5 * len(goal) else costs > 0)  # Bland's rule cannot cycle
        i, *others = sorted(np.flatnonzero(table[:-1, j] > 0), key=basis.__getitem__)
        for other in others:
            if table[other, -1] * table[i, j] < table[i, -1] * table[other, j]:
                i = other
        row, basis[i] = table[i].copy(), j
        table, last = (table * row[j] - np.outer(table[:, j], row)) // last, row[j]
        table[i] = row
    raise ArithmeticError("the simplex method did not end")
