from dataclasses import replace

import pytest

from bisector.commands.baseline import find_baseline
from bisector.reports.view.history import earlier_runs
from bisector.reports.view.view import build_view
from tests.reports.stored import CUDA, MACHINE, cell, trial, trials, write_run


def one(parent, *outcomes, lib="1.0", **more):
    return write_run(parent, [(cell(lib=lib), trials(*outcomes))], **more)


def shards(parent, day, outcomes=("pass", "crash", "pass")):
    return [
        one(parent, outcome, lib=f"1.{n}", shard=(n, 3), plan="p", day=day)
        for n, outcome in enumerate(outcomes, 1)
    ]


def test_shards_merge_into_one_grid_in_version_order(tmp_path):
    view = build_view(shards(tmp_path, 1)[::-1])
    assert [view.mark(e) for e in view.tables[0].entries] == ["pass", "crash:A", "pass"]
    assert [column.value for column in view.tables[0].columns] == ["1.1", "1.2", "1.3"]
    assert view.gaps == []


def test_a_missing_shard_is_noticed(tmp_path):
    first, _, third = shards(tmp_path, 1)
    assert build_view([first, third, third]).gaps == ["Shard 2 of 3 is missing."]
    stranger = one(tmp_path, "pass", shard=(2, 3), plan="another")
    assert "not all cut from the same cells" in build_view([first, stranger, third]).gaps[-1]


def test_a_run_named_twice_counts_once(tmp_path):
    run = one(tmp_path, "crash")
    assert build_view([run, run]).entries[0].summary.counts == {"crash": 1}


def test_runs_on_one_machine_pool_their_trials(tmp_path):
    view = build_view([one(tmp_path, "pass"), one(tmp_path, "crash", log="second")])
    (entry,) = view.entries
    assert view.mark(entry) == "crash:A 1/2"
    assert entry.read_log(entry.summary.trial) == "second"


def test_two_machines_do_not_make_a_flake(tmp_path):
    other = replace(MACHINE, id="m2", hostname="beta")
    view = build_view([one(tmp_path, "pass"), one(tmp_path, "crash", machine=other)])
    assert view.failures[0].showings[0].text == "1 cell, when machine=beta"


def test_the_gpu_and_driver_are_axes_in_merged_runs(tmp_path):
    seen = [("A100", "535", "pass"), ("A100", "550", "hang"), ("H100", "535", "pass")]
    runs = [
        write_run(tmp_path, [(cell(platform=CUDA), [trial(outcome, gpu=gpu, driver=driver)])])
        for gpu, driver, outcome in [*seen, (None, None, "skipped")]
    ]
    view = build_view(runs)
    assert view.counts == {"pass": 2, "hang": 1}
    assert view.failures[0].showings[0].explanation.condition == "driver >= 550"


def test_a_change_lists_what_differs_in_lock_and_machine(tmp_path):
    before = one(tmp_path, "pass", installed={"numpy": "1.26"})
    machine = replace(MACHINE, hostname="beta", cores=2)
    now = one(tmp_path, "crash", lib="1.1", installed={"numpy": "2.0"}, machine=machine, day=2)
    (change,) = build_view([now], before).news
    assert change.was == "pass, on lib 1.0"
    assert change.differences == ["lib 1.0 -> 1.1", "numpy 1.26 -> 2.0", "CPU cores 8 -> 2"]


def test_the_command_repeats_the_cell(tmp_path):
    made = cell(env={"MODE": None, "NOTE": "a b"}, python="3.10")
    (entry,) = build_view([write_run(tmp_path, [(made, trials("pass"))])]).entries
    assert entry.command == (
        "bisector run matrices/lib.yaml --case adj --platform cpu "
        "--set lib=1.0 --set python=3.10 --set MODE=null --set 'NOTE=a b'"
    )


def test_the_command_keeps_the_image_that_was_chosen(tmp_path):
    typed = ("run", "matrices/lib.yaml", "--build-arg=BASE=b", "--jobs", "2", "--image", "mine")
    (entry,) = build_view([write_run(tmp_path, [(cell(), trials("pass"))], command=typed)]).entries
    assert entry.command.endswith("--set lib=1.0 --image mine --build-arg BASE=b")


def test_history_takes_earlier_runs_and_passes_over_a_damaged_one(tmp_path):
    one(tmp_path, "pass", day=1)
    (one(tmp_path, "hang", day=2).path / "trials.jsonl").write_text("{\n")
    one(tmp_path, "broken", day=3)
    now = one(tmp_path, "crash", day=4)
    one(tmp_path, "hang", day=5)
    strip = build_view([now], history=earlier_runs([now])).history["adj"]
    assert [tick.worst for tick in strip] == ["pass", "broken", "crash"]


def test_a_folder_gives_the_latest_earlier_run_of_the_matrix(tmp_path):
    first, second, third = (one(tmp_path, "pass", day=day) for day in (1, 2, 5))
    one(tmp_path, "pass", day=3, kind="bisect")
    one(tmp_path, "pass", day=4, matrix="other.yaml")
    assert find_baseline(str(tmp_path), [third]).path == second.path
    assert find_baseline(str(tmp_path), [first]) is None


@pytest.mark.parametrize("named", ["shard", "folder"])
def test_a_sharded_baseline_is_taken_whole(tmp_path, named):
    shards(tmp_path, 1, ["pass"] * 3)
    before, now = shards(tmp_path, 4), shards(tmp_path, 5)
    baseline = find_baseline(str(before[0].path if named == "shard" else tmp_path), now)
    assert len(baseline.cells) == 3
    assert build_view(now, baseline).changes == []


def test_a_baseline_that_lacks_a_shard_says_so(tmp_path):
    before = one(tmp_path, "pass", lib="1.1", shard=(1, 3), plan="p")
    now = shards(tmp_path, 2)
    assert "lacks a shard" in build_view(now, find_baseline(str(before.path), now)).verdict
