"""The keys of a shared router's callers."""

from shunter.router.callers import callers_by_digest

KEY, NEXT_KEY = "a-key-of-some-length", "the-key-that-follows"


def test_keys_are_read_as_people_save_them():
    usable, unusable = callers_by_digest(
        {"a": b"\xef\xbb\xbf" + KEY.encode() + b"\r\n", "b": b"", "c": b"x y" * 9}
    )
    assert (list(usable.values()), unusable) == (["a"], ["b", "c"])
