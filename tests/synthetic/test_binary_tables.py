import numpy as np
import pytest

from geonudge import InputError
from geonudge.synthetic.binary_tables import FAMILIES, binary_table


@pytest.mark.parametrize("family", FAMILIES)
def test_the_stated_truth_generated_the_rows(family):
    table = binary_table(family, rows=20_000, noise=0.5)
    noise = table.outcome - table.baseline - table.effect * table.treated
    surprise = table.treated - table.propensity
    assert noise.std() == pytest.approx(0.5, abs=0.01)
    assert abs(np.corrcoef(surprise, table.propensity)[0, 1]) < 0.03
    assert abs(surprise.mean()) < 4 * surprise.std() / len(surprise) ** 0.5  # seven families


def test_an_unknown_family_lists_the_known_ones():
    with pytest.raises(InputError, match="waves, gates"):
        binary_table("wave")
