"""Every output is replaced whole, or not at all, and never mixed with another."""

import resource

import pytest

import dse
from dse.saving import write_whole

SPACE = dse.Space({"sms": [8, 16, 32], "mhz": [600, 900, 1200]})


def test_a_table_is_not_mixed_with_the_one_that_a_folder_holds(tmp_path):
    runs = SPACE.sample(9).eval("time = 96000 / sms / mhz")
    dse.save(dse.Study(SPACE, 0, prior=runs.head(6)), tmp_path)
    other = dse.Study(SPACE, 0, prior=runs.tail(6))
    with pytest.raises(dse.InputError, match="another study's runs"):
        dse.save(other, tmp_path)
    assert len(other.runs) == len(dse.load(tmp_path).runs) == 6
    dse.save(dse.Study(SPACE, 0, prior=runs), tmp_path)  # the same table, grown
    assert len(dse.load(tmp_path).runs) == 9


def test_a_study_does_not_take_the_results_of_another_with_the_same_plans(tmp_path):
    old = dse.explore(SPACE, lambda point: 64 / point["sms"], 8, screen_only=True, folder=tmp_path)
    new = dse.explore(SPACE, lambda point: 32 / point["sms"], 8, screen_only=True)
    with pytest.raises(dse.InputError, match="another study's runs"):
        dse.save(new, tmp_path)
    assert new.runs["response"].min() == 1
    dse.save(old, tmp_path)
    assert dse.load(tmp_path).runs["response"].min() == 2


def test_a_failed_write_leaves_the_earlier_file_and_no_draft(tmp_path):
    write_whole(path := tmp_path / "report.html", b"earlier")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(OSError, match=r"too large.*report\.html"):
            write_whole(path, b"x" * 2000)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {file.name: file.read_bytes() for file in tmp_path.iterdir()} == {"report.html": b"earlier"}


def test_a_link_and_the_permissions_stay(tmp_path):
    (target := tmp_path / "target").touch(0o600)
    (link := tmp_path / "link").symlink_to(target)
    write_whole(link, b"new")
    assert (link.is_symlink(), target.read_bytes(), target.stat().st_mode & 0o777) == (True, b"new", 0o600)
