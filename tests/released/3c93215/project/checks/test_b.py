import os


def test_fails():
    raise RuntimeError("no kernel for this shape")


def test_flaky():
    if not os.path.exists("seen"):
        open("seen", "w").close()
        raise RuntimeError("a race")
