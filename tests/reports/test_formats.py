import json
import re
import subprocess
import sys
from dataclasses import replace
from html.parser import HTMLParser
from io import StringIO
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from rich.console import Console

from bisector.findings import Finding
from bisector.reports.formats.console import print_report, render_text
from bisector.reports.formats.html import render_html
from bisector.reports.formats.json_report import render_json, to_json
from bisector.reports.formats.junit import render_junit
from bisector.reports.formats.markdown import render_markdown
from bisector.reports.view.view import build_view
from tests.reports.stored import (
    FINDING,
    HOSTILE,
    cell,
    hostile_view,
    trial,
    trials,
    typical_cells,
    write_run,
)

every_format = pytest.mark.parametrize(
    "render", [render_text, render_html, render_markdown, render_junit, render_json]
)


@pytest.fixture(scope="module")
def typical(tmp_path_factory):
    return build_view([write_run(tmp_path_factory.mktemp("runs"), typical_cells())])


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    return hostile_view(tmp_path_factory.mktemp("runs"))


def tags(html):
    found = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append(tag)
    parser.feed(html)
    return found


def markdown_html(text):
    return MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(text)


def test_the_console_grid_reads_at_80_columns_without_colour(typical):
    text = StringIO()
    print_report(typical, Console(file=text, width=80))
    lines = text.getvalue().splitlines()
    assert max(len(line) for line in lines if str(typical.runs[0].path) not in line) <= 80
    words = " ".join(text.getvalue().split())
    assert "adj_scipy_fmt pass broken pass crash:A crash:A crash:A crash:A" in words
    assert "when lib >= 1.1.2 and WORKERS=1; flaky in 2 cells: 6 of 20 trials" in words
    assert "control: the bug needs cuda" in words
    assert "all 35 cells skipped" in words
    assert words.count("KeyError in subgraph") == 1


def test_json_has_the_documented_cell(tmp_path):
    aborted = trial("crash", "SIGABRT in f", signal="SIGABRT", exception=None)
    run = write_run(tmp_path, [(cell(), [trial(), aborted])])
    document = json.loads(render_json(build_view([run])))
    expected = {
        "case": "adj",
        "packages": {"lib": "1.0"},
        "python": "3.11.7",
        "platform": "cpu",
        "backend": "local",
        "env": {},
        "gpu": None,
        "driver": None,
        "outcome": "crash",
        "signal": "SIGABRT",
        "exception": None,
        "exit_code": None,
        "signature": "SIGABRT in f",
        "stack": aborted.stack,
        "seconds": 1.25,
        "log": str(run.path / "logs/00002.log"),
        "counts": {"pass": 1, "crash": 1},
    }
    assert (document["schema"], document["run"]) == (1, str(run.path))
    assert {key: document["cells"][0][key] for key in expected} == expected


def test_json_has_the_documented_finding(tmp_path):
    document = to_json(build_view([write_run(tmp_path, [], kind="bisect", findings=[FINDING])]))
    expected = {"status": "found", "last_good": "1.0.4", "first_bad": "1.1.0", "first_fixed": None}
    expected |= {"suspects": [], "culprits": [], "commit": FINDING.commit.hash, "trials": 9}
    assert {key: document[key] for key in expected} == expected


def test_junit_counts_each_outcome(typical):
    root = ElementTree.fromstring(render_junit(typical))
    assert [root.get(name) for name in ("tests", "failures", "errors")] == ["70", "10", "5"]
    assert len(root.findall(".//skipped")) == 35
    assert {failure.get("type") for failure in root.iter("failure")} == {"crash", "hang"}


def test_junit_is_valid_whatever_bytes_the_log_holds(tmp_path):
    stack = "".join(map(chr, [*range(300), 0xDC80, 0xFFFE, 0xFFFF])) + "]]>"
    run = write_run(tmp_path, [(cell(), [trial("crash", stack=stack)])])
    (run.path / "logs/00001.log").write_bytes(bytes(range(256)) + b"\xed\xa0\x80\xef\xbf\xbf end")
    root = ElementTree.fromstring(render_junit(build_view([run])).encode())
    assert root.find(".//system-out").text.endswith(" end")
    assert root.find(".//failure").text.endswith("]]>")


@every_format
def test_hostile_text_holds_no_escape_or_workflow_command(hostile, render):
    text = render(hostile)
    assert "alert(1)" in text
    assert not re.search(r"[\x00-\x08\x0b-\x1f]", text)
    assert not re.search(r"^\s*::|##(vso)?\[", text, re.MULTILINE)


def test_rich_markup_is_printed_as_it_is(hostile):
    assert "[bold red]rich[/] [/oops]" in render_text(hostile)


def test_json_keeps_hostile_text_whole(hostile):
    assert json.loads(render_json(hostile))["cells"][0]["stack"] == HOSTILE


def test_hostile_text_makes_no_html(hostile):
    found = tags(render_html(hostile))
    assert (found.count("script"), found.count("img")) == (2, 0)


def test_hostile_text_makes_no_markdown(hostile):
    html = markdown_html(render_markdown(hostile))
    found = tags(html)
    assert not {"script", "img", "a"}.intersection(found)
    assert found.count("h1") == 1
    assert "@octocat" not in re.sub(r"(?s)<code.*?</code>", "", html)


def test_markdown_leads_with_the_news_and_fits_an_issue(tmp_path):
    made = [cell(f"case{n // 10}", f"1.{n % 10}") for n in range(400)]
    stack = "\n".join(["é" * 300] * 50)
    failing = [(c, [trial("crash", f"Error{n} in f", stack=stack)]) for n, c in enumerate(made)]
    before = write_run(tmp_path, [(c, trials("pass")) for c in made])
    text = render_markdown(build_view([write_run(tmp_path, failing, day=2)], before))
    assert len(text.encode()) < 65_536
    assert "new failure in 400 cells" in text[:200]
    assert "more failures.*" in text
    assert text.count("<details>") == text.count("</details>") > 0
    assert "table" in tags(markdown_html(text))


@every_format
@pytest.mark.parametrize(
    ("info", "words"),
    [
        ({"state": "interrupted"}, "was interrupted"),
        ({"state": "running"}, "was killed"),
        ({"state": "failed", "error": "the disk is full"}, "the disk is full"),
        ({"shard": (1, 2)}, "Shard 2 of 2 is missing"),
    ],
)
def test_an_unfinished_run_is_marked(tmp_path, render, info, words):
    run = write_run(tmp_path, [(cell(), trials("crash")), (cell(lib="1.1"), [])], **info)
    text = " ".join(render(build_view([run])).split())
    assert "incomplete" in text.lower()
    assert words in text
    assert "1 of 2 cells did not run" in text
    assert "TypeError in adj" in text


@every_format
def test_a_search_that_was_stopped_names_no_culprit(tmp_path, render):
    cells = [(cell(), [trial("hang", cut_short=True)])]
    run = write_run(tmp_path, cells, kind="bisect", searched=True, state="interrupted")
    text = render(build_view([run]))
    assert "was interrupted" in text
    assert "first bad" not in text


@every_format
@pytest.mark.parametrize(
    ("finding", "words"),
    [
        (FINDING, "first bad is lib 1.1.0"),
        (replace(FINDING, status="range", first_bad=None, suspects=("1", "2")), "2 suspects"),
        (Finding("found", subject="lib", first_fixed="2.0"), "fixed in lib 2.0"),
        (Finding("not_reproduced", ruled_out_rate=0.2), "not reproduced"),
        (Finding("always_bad"), "fails at both ends"),
    ],
)
def test_a_finding_is_put_in_words(tmp_path, render, finding, words):
    run = write_run(tmp_path, [], kind="bisect", findings=[finding])
    assert words in render(build_view([run]))


def test_the_console_and_json_load_no_template_engine():
    code = (
        "import sys; from bisector.reports.formats import console, json_report; print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "jinja2" not in loaded
