"""A constant is held once, and nothing that the user does afterwards reaches it."""

import numpy as np

from mlc.base.constants import ALIGNMENT, Constant, frozen


def test_only_the_whole_of_a_frozen_array_is_shared():
    own = np.arange(12.0).reshape(3, 4)
    held = frozen(own)
    assert held.ctypes.data % ALIGNMENT == 0
    assert np.shares_memory(Constant.of(held.reshape(4, 3)).stored, held)
    for other in (own, held.T, held[1:]):
        stored = Constant.of(other).stored
        assert not np.shares_memory(stored, other)
        np.testing.assert_array_equal(stored, other)
