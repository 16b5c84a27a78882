from bisector.packages.lock import Lock, Origin

GOOD = Lock.of("Alpha==1.0\nbeta==2.0\ngone==1\nsame==3.0.0\n".splitlines())
BAD = Lock.of(
    "alpha==1.1\nbeta @ git+https://me:hunter22@example.invalid/b@v2\nnew==1\nsame==3\n".splitlines()
)


def test_a_diff_names_what_moved_came_and_went():
    assert GOOD.diff(BAD) == BAD.diff(GOOD) == ["alpha", "beta", "gone", "new"]


def test_a_mixture_takes_exactly_the_named_changes():
    mixed = GOOD.taking(BAD, ["alpha", "gone", "new"])
    assert mixed.requirements == ("alpha==1.1", "beta==2.0", "new==1", "same==3.0.0")
    assert (GOOD.diff(mixed), mixed.diff(BAD)) == (["alpha", "gone", "new"], ["beta"])


def test_labels_hide_credentials():
    labels = [BAD.label(name) for name in ("alpha", "beta", "gone")]
    assert labels == ["1.1", "git+https://***@example.invalid/b@v2", None]


def test_each_pin_knows_its_origin():
    lock = Lock.of(
        "a==1\nb @ file:///b\nc==1  # built from its sdist\nd==1  # the system's\n".splitlines()
    )
    assert [pin.origin for pin in lock.pins.values()] == list(Origin)[:4]
    assert list(lock.released().pins) == ["a", "c"]
