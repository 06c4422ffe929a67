"""One table with a rare class, a leak and names that could be taken for markup."""

import json
import os
import pickle
import shutil
import subprocess
from html import escape
from html.parser import HTMLParser

import matplotlib
import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import parzax
from parzax import annotations, plots, report

RARE = "<script>$\\x$"
LEAK = '"><img src=x>'
BROWSER = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "chrome"])), None)
ROW_COUNT = 1000
FLIPPED_COUNT = 10


@pytest.fixture(scope="module")
def result():
    rng = np.random.default_rng(0)
    y = rng.random(ROW_COUNT) < 0.12
    x = pd.DataFrame(rng.normal(size=(ROW_COUNT, 4)), columns=["a" * 80, "b", LEAK, "c"])
    x[LEAK] += 7 * y
    x["b"] += 2 * y
    y[:FLIPPED_COUNT] = ~y[:FLIPPED_COUNT]
    return parzax.bayes_risk(x, np.where(y, RARE, "usual"), costs=[[0, 5], [1, 0]])


@pytest.fixture(scope="module")
def page(result):
    predictions = np.where(np.arange(ROW_COUNT) % 9, "usual", RARE)
    return result.with_predictions(predictions).to_html(title=LEAK, answers=[RARE])


class PageParser(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags = set()
        self.attributes = set()
        self.text = ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data


def test_text_leads_with_the_leak_and_a_metric_for_the_rare_class(result):
    leak, verdict, _ = str(result).split("\n\n")[0].splitlines()
    assert leak.startswith(f"Suspected leak: {LEAK!r}") and "average precision" in verdict
    assert [column.name for column in result.columns if column.gives_away] == [LEAK]
    assert result.columns[0].name == LEAK and result.recommendations[0].columns == (LEAK,)


def test_verdict_rests_on_the_result_without_the_leak(result):
    low, high = result.without_leaks.ceiling("auc").interval
    assert low < norm.cdf(2**0.5) - 0.03 < high  # the flipped labels cost about 0.03
    assert result.ceiling("accuracy").verdict(0.97) == "reached"
    assert "Target accuracy 0.97: unlikely" in str(result.with_target("accuracy", 0.97))


def test_suspects_are_the_flipped_rows(result):
    suspects = set(result.suspects.tolist())
    assert len(suspects & set(range(FLIPPED_COUNT))) >= 9 and len(suspects) <= 12
    assert result.mislabelled == pytest.approx(FLIPPED_COUNT, abs=3)


def test_ceilings_follow_the_positive_class_and_the_costs(result):
    rare, usual = (result.ceiling("f1", positive=name).value for name in (RARE, "usual"))
    assert result.ceiling("f1").value == rare < usual
    low, high = result.ceiling("cost").interval
    assert low < 0.01 * (0.88 * 5 + 0.12) + norm.cdf(-3.5) < high
    with pytest.raises(ValueError, match="not among"):
        result.ceiling("f1", positive="other")


def test_page_is_self_contained_and_escapes_user_text(result, page):
    for html in (page, result._repr_html_()):
        parsed = PageParser(html)
        assert not parsed.tags & {"script", "img", "link"}
        assert not parsed.attributes & {"src", "href"}
        assert LEAK in parsed.text and RARE in parsed.text and "svg" in parsed.tags
        assert parsed.text.index("Suspected leak") < parsed.text.index("Method")
        assert f"Bayes risk: {result.without_leaks.risk:.2%}" in parsed.text


def test_page_shows_the_predictions_in_every_chart(page):
    assert page.count("<svg") == page.count('<polyline class="user') == 3


@pytest.mark.skipif(BROWSER is None, reason="no Chromium on PATH")
def test_page_fits_a_phone_and_a_desktop_in_a_browser(page, tmp_path):
    frames = [f'<iframe width={width} srcdoc="{escape(page)}"></iframe>' for width in (340, 1200)]
    script = """
        onload = () => document.body.textContent = JSON.stringify(Array.from(frames, frame => {
            const root = frame.document.documentElement;
            return {
                overflow: root.scrollWidth - root.clientWidth,
                injected: frame.document.querySelectorAll("img, script").length,
                title: root.querySelector("h1").innerText,
                decisionBottom: root.querySelector(".decision").getBoundingClientRect().bottom,
            };
        }));
    """
    path = tmp_path / "frames.html"
    path.write_text(f"<meta charset=utf-8><script>{script}</script>{''.join(frames)}", "utf-8")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync --dump-dom"
    flags += " --disable-background-networking --disable-component-update"
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [BROWSER, *flags.split(), f"--user-data-dir={tmp_path / 'profile'}", path.as_uri()]
    output = subprocess.run(command, capture_output=True, text=True, check=True, timeout=300).stdout
    phone, desktop = json.loads(PageParser(output[output.rindex("<body>") :]).text)
    for layout in (phone, desktop):
        assert (layout["overflow"], layout["injected"], layout["title"]) == (0, 0, LEAK)
    assert desktop["decisionBottom"] < phone["decisionBottom"] < 600  # on the first screen


def test_pickled_result_gives_json_that_begins_with_the_decision(result):
    fields = json.loads(json.dumps(pickle.loads(pickle.dumps(result)).to_dict(), allow_nan=False))
    assert next(iter(fields.items())) == ("decision", report.describe_decision(result))
    assert fields["ceilings"]["auc"]["value"] == result.ceiling("auc").value
    assert fields["without_leaks"]["risk"] == result.without_leaks.risk > fields["risk"]


def test_figures_show_the_result_without_the_leak(result):
    matplotlib.use("agg")
    figure = plots.report(result)
    figure.canvas.draw()  # a name read as TeX would raise
    basis = result.without_leaks
    assert f"{basis.ceiling('average_precision').value:.3f}" in figure.get_suptitle()
    lines = {line.get_label(): line.get_xydata() for line in figure.axes[0].lines}
    assert lines["measured"][-1] == pytest.approx([ROW_COUNT, basis.held_out])
    assert [bar.get_width() for bar in figure.axes[3].patches] == sorted(basis.class_risks)
    assert plots.sizes(result).get_ylim()[1] <= 1.1 * (1 - result.priors.max())


def test_page_of_votes_gives_their_limit_and_escapes_the_items():
    labels = [RARE, "b", RARE, "b", "b", "b"]
    result = annotations.estimate_risk(labels, items=[LEAK] * 3 + ["other"] * 3)
    parsed = PageParser(report.page(result))
    assert not parsed.tags & {"script", "img"} and f"2 for {RARE}" in parsed.text
    assert f"is {1 - result.risk:.3f}" in parsed.text and "differ on 1 of 2 items" in parsed.text
