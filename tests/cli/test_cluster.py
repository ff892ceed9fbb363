import csv
from pathlib import Path

import pytest

from tests.planted import agreement, many_blocks


@pytest.fixture
def truth(grdpg):
    *ends, labels = many_blocks(8, 25, 24, lambda a, random: a ^ 1, noise=0.05)
    Path("g.csv").write_text("".join(f"{a},{b}\n" for a, b in zip(*ends, strict=True)))
    return labels


def test_levels_and_the_table_of_clusters(grdpg, truth):
    headings, *rows = grdpg("cluster g.csv --level all").rows
    columns = dict(zip(headings, zip(*rows, strict=True), strict=True))
    assert headings == ["node", "cluster", "level0", "level1", "level2"]
    assert agreement(columns["cluster"], truth) == agreement(columns["level1"], truth // 2) == 1

    rows = grdpg("cluster g.csv --level 1 --clusters about.csv").rows[1:]
    assert tuple(row[1] for row in rows) == columns["level1"]
    table = csv.DictReader(Path("about.csv").read_text().splitlines())
    assert [(row["size"], row["keeps_to_itself"]) for row in table] == [("50", "True")] * 4


def test_a_number_of_clusters_is_not_a_file(grdpg, truth):
    assert grdpg("cluster g.csv --clusters 2 --json").facts["n_clusters"] == 2


@pytest.mark.parametrize(("level", "message"), [("9", "from 0 to 2"), ("fine", "or 'all'")])
def test_a_level_that_is_not_there_is_refused(grdpg, truth, level, message):
    result = grdpg(f"cluster g.csv --level {level}")
    assert result.code == 2 and message in result.err
