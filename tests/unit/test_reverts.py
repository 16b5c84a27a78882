"""Reading reverts from real repositories."""

import pytest

from bisector.bisection.questions.history import History
from bisector.bisection.questions.reverts import reverts
from tests.support.repos import Repo

BEFORE, AFTER = "def work():\n    return 1\n", "def work():\n    return None\n"


@pytest.fixture
def repo(tmp_path, monkeypatch):
    monkeypatch.setenv("BISECTOR_CACHE_DIR", str(tmp_path / "cache"))
    made = Repo(tmp_path / "repo")
    made.commit(BEFORE)
    return made


def reverts_of(repo, guilty):
    repo.commit()
    line = repo.git("rev-list", "--first-parent", "--reverse", "main").split()
    return list(dict.fromkeys(reverts(History(str(repo)), line, [guilty])))


@pytest.mark.parametrize(
    ("message", "is_revert"),
    [
        ("Revert the cache\n\nThis reverts commit {}.", True),
        ("Back out {:.8}", True),
        ('Revert "Return nothing" (#40)', True),
        ("Roll back #12", True),
        ("Revert #123", False),
        ("Test what {:.8} does", False),
    ],
)
def test_a_message_may_name_a_commit_in_several_ways(repo, message, is_revert):
    guilty = repo.commit(AFTER, subject="Return nothing (#12)")
    later = repo.commit(subject=message.format(guilty))
    assert reverts_of(repo, guilty) == ([later] if is_revert else [])


def test_an_opposite_edit_needs_no_message(repo):
    guilty = repo.commit(AFTER)
    repo.commit(f"{AFTER}limit = 1\n")
    undone = repo.commit(f"{BEFORE}limit = 2\n")
    repo.commit(AFTER)
    assert reverts_of(repo, guilty) == [undone]


def test_a_revert_on_a_branch_counts_where_it_was_merged(repo):
    repo.git("checkout", "--quiet", "-b", "feature")
    inner = repo.commit(AFTER)
    repo.git("checkout", "--quiet", "main")
    guilty = repo.merge("feature")
    repo.git("checkout", "--quiet", "-b", "undo")
    repo.commit(subject=f"Revert {inner}")
    repo.git("checkout", "--quiet", "main")
    repo.commit()
    merged = repo.merge("undo")
    assert reverts_of(repo, guilty) == [merged]
