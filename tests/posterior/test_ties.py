import numpy as np

from credibly.posterior.ties import Ties

Y = np.array([0, 0, 0, 2, 2, 3, 7.0])


def test_a_tied_value_reaches_halfway_to_its_neighbour():
    ties = Ties.of(Y)
    assert ties.atoms().tolist() == [True, False, False, False]
    assert ties.reach(np.array([0, 2, 3, 1, 9.0])).tolist() == [1, 0.5, 0, 0, 0]


def test_repeats_within_a_group_and_constants_are_no_ties():
    for y, groups in (Y, np.array([0, 0, 0, 1, 1, 2, 3])), (np.ones(5), None):
        ties = Ties.of(y, groups)
        assert not ties.reach(y).any()
