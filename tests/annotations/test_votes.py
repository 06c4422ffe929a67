"""The three layouts of votes, from Python and from the command line."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner

from parzax import annotations
from parzax.cli import main

CLASSES = np.array(["bird", "cat", "dog"])


@pytest.fixture(scope="module")
def labels():
    """Class indices from four annotators, with -1 where the last one did not vote."""
    rng = np.random.default_rng(0)
    indices = np.array([rng.choice(3, 4, p=p) for p in rng.dirichlet([0.3] * 3, 100)])
    indices[::3, -1] = -1
    return indices


@pytest.fixture(scope="module")
def counts(labels):
    return (labels[:, :, None] == np.arange(3)).sum(axis=1)


@pytest.fixture(scope="module")
def frames(labels, counts):
    words = np.where(labels < 0, None, CLASSES[labels])
    wide = pd.DataFrame(words, columns=["ann", "bob", "cy", "di"])
    numbered = pd.DataFrame(labels).astype("Int64").mask(labels < 0).add_prefix("rater_")
    return {
        "counts": pd.DataFrame(counts, columns=CLASSES),
        "prefixed-counts": pd.DataFrame(counts).add_prefix("votes_").assign(label="cat"),
        "words": wide,
        "mixed-case": wide.assign(bob=wide.bob.str.upper(), id=range(100)),
        "numbers": numbered,
        "long": wide.rename_axis("item").reset_index().melt("item", value_name="vote").dropna(),
    }


def run_command(tmp_path, frame, *options):
    frame.to_csv(tmp_path / "votes.csv", index=False)
    return CliRunner().invoke(main, ["annotations", str(tmp_path / "votes.csv"), *options])


@pytest.mark.parametrize("name", ["counts", "words", "numbers"])
@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
def test_count_votes_reads_frames(frames, counts, name, convert):
    assert (annotations.count_votes(convert(frames[name])).counts == counts).all()


def test_count_votes_reads_one_row_for_each_vote(frames, counts):
    votes = annotations.count_votes(frames["long"].vote, items=frames["long"]["item"])
    assert (votes.counts == counts).all()
    assert votes.classes == CLASSES.tolist()


def test_count_votes_ignores_masked_labels(labels, counts):
    votes = annotations.count_votes(np.ma.masked_less(labels, 0), layout="annotators")
    assert (votes.counts == counts).all()


def test_count_votes_refuses_numbers_that_resemble_labels(labels):
    with pytest.raises(ValueError, match="set `layout`"):
        annotations.count_votes(labels[:, :3])


@pytest.mark.parametrize("name", ["counts", "words"])
def test_count_votes_refuses_a_column_of_identifiers(frames, name):
    with pytest.raises(ValueError, match="column 'number'"):
        annotations.count_votes(frames[name].assign(number=range(100)))


@pytest.mark.parametrize(
    "name", ["counts", "prefixed-counts", "words", "mixed-case", "numbers", "long"]
)
def test_command_gives_one_result_for_every_layout(tmp_path, frames, counts, name):
    summary = json.loads(run_command(tmp_path, frames[name], "--json").stdout)
    expected = annotations.estimate_risk(counts)
    assert (summary["risk"], *summary["interval"]) == (expected.risk, *expected.interval)
    assert summary["krippendorff_alpha"] == pytest.approx(expected.krippendorff_alpha)


def test_command_writes_each_item_with_its_identifier(tmp_path, frames, counts):
    frame = frames["counts"].assign(name=[f"photo{row}" for row in range(100)], age=7)
    options = ["--item", "name", "--drop", "a*", "--rows", str(tmp_path / "rows.csv")]
    options += ["--report", str(tmp_path / "page.html")]
    output = run_command(tmp_path, frame, *options).stdout
    assert "photo" in (tmp_path / "page.html").read_text("utf-8")
    rows = pd.read_csv(tmp_path / "rows.csv")
    assert (rows["item"] == frame.name).all()
    assert (rows.filter(like="votes").to_numpy() == counts).all()
    assert f"'{rows['item'][rows.risk.idxmax()]}': risk {rows.risk.max():.0%}" in output


def test_command_asks_for_the_column_of_the_votes(tmp_path, frames):
    frame = frames["long"].rename(columns={"vote": "animal"})
    assert "--label" in run_command(tmp_path, frame).stderr
    assert "100 items, 3 classes" in run_command(tmp_path, frame, "--label", "animal").stdout


def test_estimate_risk_reads_raters_who_all_chose_one_class():
    result = annotations.estimate_risk(pd.DataFrame({f"rater_{i}": [1] * 9 for i in range(3)}))
    assert result.votes.classes == [1]
    assert result.plug_in_risk == 0
    assert "alpha: undefined" in str(result)
    assert "9 items, 1 class, 3 votes" in str(result)
