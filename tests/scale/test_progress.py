import sys
import types

import pytest
from made_up import planted

import spatialpca as sp
from spatialpca.core import progress


@pytest.fixture
def slow_clock(monkeypatch):
    """Each look at the clock takes a second."""
    seconds = iter(range(10**6))
    monkeypatch.setattr(progress, "time", types.SimpleNamespace(time=lambda: next(seconds)))


def long_fit(**options):
    with sp.set_options(memory="1MB", **options):
        sp.pca(planted(n=200, ny=30, nx=40).chunk(time=10), 3)


def test_short_work_is_silent(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr(progress, "time", types.SimpleNamespace(time=lambda: 0))
    long_fit()
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize("place", ["terminal", "jupyter"])
def test_long_work_shows_the_time_left(place, slow_clock, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: place == "terminal")
    if place == "jupyter":
        monkeypatch.setitem(sys.modules, "ipykernel", types.ModuleType("ipykernel"))
    long_fit(progress=False)
    assert capsys.readouterr().err == ""
    long_fit()
    shown = capsys.readouterr().err
    assert "Finding modes" in shown
    assert " left" in shown
    assert "\n" not in shown


def test_a_log_gets_a_line_a_minute(slow_clock, capsys, monkeypatch):
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    with progress.Progress(enabled=True).stage("Tiles") as advance:
        for done in range(600):
            advance(done / 600)
    assert 5 <= capsys.readouterr().err.count("Tiles") <= 11
