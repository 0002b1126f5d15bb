import os
import shutil
import subprocess
import time
from collections import Counter
from pathlib import Path

import dask.array as da
import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr

import spatialpca as sp
from spatialpca.cli import batch as batch_module
from spatialpca.cli.helpers import Helpers
from spatialpca.cli.job_file import read_jobs
from spatialpca.core.work import Workspace

JOBS = """
sources: [rain.nc]
regions:
  north: {lat: [0, 30]}
  west: {lon: [-40, 0]}
seasons: [DJF, JJA]
modes: 1
"""


@pytest.fixture
def batch(cli, rain, monkeypatch):
    monkeypatch.setattr("spatialpca.cli.commands._has_idle_core", lambda: False)

    def run(text, *flags):
        Path("jobs.yaml").write_text(text, encoding="utf-8")
        done = cli("batch", "jobs.yaml", "--out", "out", *flags)
        done.redone = {
            line.split()[1][:-1] for line in done.out.splitlines() if line[:5] == "done "
        }
        return done

    return run


def assert_all_right(rain):
    for region, box in {"north": {"lat": slice(0, 30)}, "west": {"lon": slice(-40, 0)}}.items():
        for season in ("DJF", "JJA"):
            folder = Path(f"out/rain_{region}_{season}_pca")
            expected = sp.pca(sp.seasonal(rain.sel(box), season), 1)
            xr.testing.assert_allclose(sp.load_result(folder / "eofs.nc").eofs, expected.eofs)
            assert (folder / "eofs.png").exists() and (folder / "pcs.csv").exists()


def test_a_rerun_skips_only_what_is_unchanged(batch, rain):
    done = batch(JOBS)
    assert (done.status, done.errors, len(done.redone)) == (0, [], 4)
    assert_all_right(rain)
    assert plt.get_fignums() == []

    os.utime("rain.nc")
    assert batch(JOBS).redone == set()
    Path("out/rain_west_JJA_pca/eofs.png").unlink()
    assert batch(JOBS).redone == {"rain_west_JJA_pca"}
    assert batch(JOBS.replace("DJF, JJA", "DJF, JJA, 8")).redone == {
        "rain_north_8_pca",
        "rain_west_8_pca",
    }

    before = Path("rain.nc").stat()
    rain[7, -1, -1] += 1  # in the north-east; the file keeps its size and its time
    rain.to_netcdf("new.nc")
    Path("new.nc").replace("rain.nc")
    os.utime("rain.nc", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert batch(JOBS).redone == {"rain_north_DJF_pca", "rain_north_JJA_pca"}
    assert_all_right(rain)
    changed = JOBS.replace("[-40, 0]", "[-40, 0], standardize: true")
    assert batch(changed).redone == {"rain_west_DJF_pca", "rain_west_JJA_pca"}


@pytest.mark.parametrize("in_scratch", [False, True])
def test_a_source_is_read_once(batch, rain, monkeypatch, in_scratch):
    reads = Counter()

    def read(block, block_id=None):
        reads[block_id] += 1
        return block

    def counted(*_):
        chunks = da.from_array(rain.values, (50, 2, 8))
        return rain.copy(data=chunks.map_blocks(read, meta=np.empty((0, 0, 0))))

    monkeypatch.setattr(batch_module, "open_source", counted)
    if in_scratch:
        monkeypatch.setattr(Workspace, "fits_in_memory", lambda *_: False)
    assert batch(JOBS, "--scratch", "scratch").status == 0
    assert len(reads) == 9 and set(reads.values()) == {1}
    assert_all_right(rain)
    assert not any(Path().glob("scratch/*"))


def test_on_a_scheduler(batch, rain, cluster, monkeypatch):
    monkeypatch.setattr(batch_module, "SMALL_BYTES", 1)  # each fit is spread over the workers
    assert batch(JOBS, "--scheduler", cluster.scheduler_address).status == 0
    assert_all_right(rain)
    assert batch(JOBS).redone == set()
    shutil.rmtree("out")
    monkeypatch.setattr(batch_module, "SMALL_BYTES", 10**6)  # each job is one task
    monkeypatch.setattr("spatialpca.cli.outcome.analyse", None)  # so none can run here
    assert batch(JOBS, "--scheduler", cluster.scheduler_address).status == 0
    assert_all_right(rain)


def test_helpers_take_work_once_ready_and_none_once_dead():
    helpers = Helpers()
    helpers.grow_to(1)
    try:
        deadline = time.monotonic() + 120
        while (future := helpers.offer(os.getpid)) is None and time.monotonic() < deadline:
            time.sleep(0.05)
        assert future.result() != os.getpid()
        assert helpers.offer(os._exit, 1).exception() is not None
        assert helpers.offer(os.getpid) is None
    finally:
        helpers.close()


def test_failed_jobs_are_listed_and_stop_no_other(batch):
    done = batch(
        "sources: [none.nc, rain.nc]\nregions: {far: {lat: [70, 80]}, all: }\n"
        "methods: {many: {method: pca, modes: 99}, kendall: {modes: 1}}"
    )
    assert done.status == 1 and done.redone == {"rain_all_kendall"}
    assert len(done.errors) == 7 and "1 done, 7 failed" in done.out
    page = Path("out/index.html").read_text(encoding="utf-8")
    assert all(cause in page for cause in ("no such file", "no cell lies in", "at most 48"))


def test_a_failed_job_keeps_the_warnings_of_its_source(batch, rain):
    rain[[0, *range(24)]].to_netcdf("repeat.nc")
    warning, error = batch("sources: repeat.nc\nmodes: 99").errors
    assert "occurs twice" in warning and "at most 23" in error


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("season: [DJF]", "unknown key 'season'; did you mean 'seasons'?"),
        ("methods: [pca, kendal]", "did you mean 'kendall'?"),
        ("methods: [pca, pca]", "'pca' twice"),
        ("methods: []", "methods is empty"),
        ("methods: {q: {method: quantile, smothing: 1}}", "method 'q': unknown key 'smothing'"),
        ("methods: {quantile: {quantiles: [0.5, 2]}}", "between 0 and 1"),
        ("methods: [pca, kendall]\nstandardize: yes", "standardize belongs to pca, not to kendall"),
        ("regions: [tropics, east-asai]", "did you mean 'east-asia'?"),
        ("regions: {box: {lat: [0]}}", "region 'box': lat: expected [SOUTH, NORTH]"),
        ("regions: {box: {lat: [0, 200]}}", "region 'box'"),
        ("regions: [{lat: [0, 20]}]", "needs 'region' or 'name'"),
        ("seasons: [DJF, XYZ]", "season 'XYZ'"),
        ("modes: 2.5", "modes: '2.5' is not a whole number"),
        ("area: null", "area has no value; write auto or none"),
        ("methods: {kendall: {cycle: ~}}", "method 'kendall': cycle has no value"),
        ("anomalies: maybe", "anomalies: 'maybe'"),
        ("time: [2010, 2001]", "after its end"),
        ("modes: !!python/name:os.getcwd", "not valid YAML"),
        (
            f"seasons: {list(range(101))}\nmethods: {dict.fromkeys(map(str, range(100)), 'pca')}",
            "10,100 jobs",
        ),
    ],
    ids=lambda text: text[:40],
)
def test_the_whole_file_is_checked_before_any_work(batch, more, message):
    done = batch(f"sources: [rain.nc]\n{more}")
    assert done.status == 1 and not Path("out").exists()
    assert len(done.errors) == 1 and message in done.errors[0] and "jobs.yaml" in done.errors[0]


def test_entries_may_be_written_in_several_ways(tmp_path):
    ways = [
        "sources: {a: {source: a.nc}}\nseasons: {wet: {months: [6, 7, 8]}}\n"
        "methods: {kendall: {n_nonzero: 5}}\nregions: {tropics: {lat: [-30, 30]}}",
        "sources: a.nc\nseasons: [{name: wet, months: JJA}]\n"
        "methods: [{method: Kendall, n-nonzero: '5'}]\nregions: [tropics]",
        "sources: [{a: a.nc}]\nseasons: [wet: '6,7,8']\nmethod: kendall\nn_nonzero: 5\n"
        "regions: tropics\ndetrend: no",
    ]
    planned = []
    for text in ways:
        (tmp_path / "jobs.yaml").write_text(text)
        planned.append(read_jobs(tmp_path / "jobs.yaml")[0])
    assert planned[0] == planned[1] == planned[2]
    assert planned[0][0].job.source == (str(tmp_path / "a.nc"),)


def settings_by_folder(tmp_path, text):
    (tmp_path / "jobs.yaml").write_text(text)
    return {job.folder: job.job.settings for job in read_jobs(tmp_path / "jobs.yaml")[0]}


def test_without_a_list_of_methods_any_entry_may_name_one(tmp_path):
    text = "sources: {a: {source: a.nc, method: kendall}, b: b.nc}\nmethod: quantile"
    assert settings_by_folder(tmp_path, text) == {
        "a_kendall": {"method": "kendall", "modes": 4},
        "b_quantile": {"method": "quantile", "modes": 4},
    }


@pytest.mark.parametrize("place", ["region: tropics", "lat: [0, 9]\nlon: [0, 9]"])
def test_all_overrides_an_inherited_region_and_season(tmp_path, place):
    text = f"sources: a.nc\n{place}\nmonths: JJA\nhow: max\nregions: all\nseasons: [all, 8]"
    assert settings_by_folder(tmp_path, text) == {
        "a_all_all_pca": {"method": "pca", "modes": 4},
        "a_all_8_pca": {"method": "pca", "modes": 4, "months": [8], "how": "max"},
    }


NAMES = ["../../up", "/abs", "..", "A b", "a/b", "東" * 200, "<script>document.title=1</script>$^$"]
ODD_JOBS = f"modes: 1\nsources: {dict.fromkeys(NAMES, 'rain.nc')}"


def test_names_stay_inside_the_folder_and_apart(tmp_path):
    (tmp_path / "jobs.yaml").write_text(ODD_JOBS, encoding="utf-8")
    folders = [planned.folder for planned in read_jobs(tmp_path / "jobs.yaml")[0]]
    assert len({folder.casefold() for folder in folders}) == len(NAMES)
    for folder in folders:
        assert (tmp_path / folder).resolve().parent == tmp_path.resolve()
        (tmp_path / folder).mkdir()


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_the_index_in_a_browser(batch, tmp_path):
    names = ["../Côte #1?", NAMES[-1]]
    assert batch(f"modes: 1\nsources: {dict.fromkeys(names, 'rain.nc')}").status == 0
    assert {path.name for path in tmp_path.iterdir()} == {"jobs.yaml", "rain.nc", "out"}
    probe = """<script>
    for (const image of document.images) image.loading = "eager";
    onload = () => document.body.append("PROBE" + JSON.stringify([
        document.title, document.scripts.length, [...document.images].map(i => i.naturalWidth > 0),
        [...document.querySelectorAll("h2")].map(h => h.textContent.length)]));
    </script>"""
    page = tmp_path / "out" / "probed.html"
    page.write_bytes(Path("out/index.html").read_bytes() + probe.encode())
    flags = ["--headless", "--no-sandbox", "--disable-background-networking", "--dump-dom"]
    command = ["chromium", *flags, f"--user-data-dir={tmp_path / 'profile'}", page.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    assert f'PROBE["EOF maps",1,[true,true],[{len(names[0])},{len(names[1])}]]' in dom


def test_variants_of_one_method_and_a_season_named_on(tmp_path):
    path = tmp_path / "jobs.yaml"
    start = "sources: [a.nc]\nseasons: [ON]\nmethod: kendall\ndetrend: yes\nprewhiten: no\n"
    path.write_text(start + "methods: {a: {modes: 2}, pca: {modes: 3}}")
    first, second = (planned.job.settings for planned in read_jobs(path)[0])
    assert (first["method"], first["months"], second["method"]) == ("kendall", [10, 11], "pca")
    assert first["detrend"] is True and "prewhiten" not in first
    path.write_text(start + "methods: [quantil]")
    with pytest.raises(ValueError, match="unknown method 'quantil'"):
        read_jobs(path)
