"""Keys that equal values share wherever they lie, and a count of the distinct ones."""

import numpy as np

from logitkit.typedefs import Array

_KEYS, _SKETCH = 2**62, 4096


def hashed(values: Array) -> Array:
    """Numbers or strings as finite floats, whose bits are spread evenly."""
    from pandas.util import hash_array

    return np.asarray(hash_array(values, categorize=False) % np.uint64(_KEYS)).view(np.float64)


def least_keys(*keys: Array) -> Array:
    """A sketch, of keys or of other sketches."""
    return np.unique(np.concatenate(keys))[:_SKETCH]


def count_distinct(sketch: Array) -> int:
    """Exact up to 4,096, and within about 2% beyond."""
    if len(sketch) < _SKETCH:
        return len(sketch)
    return round(_SKETCH * _KEYS / int(sketch.view(np.uint64)[-1]))


def share_of(keys: Array, n_shares: int) -> Array:
    return keys.view(np.uint64) % np.uint64(n_shares)
