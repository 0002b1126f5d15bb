import re
from pathlib import Path

import spatialpca as sp

ROOT = Path(__file__).parents[1]


def test_the_example_runs(data, tmp_path, monkeypatch):
    source = (data / "cmap_western_us_monthly.nc").as_posix()
    (tmp_path / "catalog.yaml").write_text(f"datasets:\n  cmap-monthly:\n    source: {source}\n")
    monkeypatch.setenv("SPATIALPCA_CATALOG", str(tmp_path / "catalog.yaml"))
    monkeypatch.chdir(tmp_path)
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.S)
    exec(example, {})
    assert sp.load_result("eofs.nc").method == "kendall"
    assert Path("eofs.png").stat().st_size > 10_000


def test_the_manual_names_everything_public_and_its_links_hold():
    assert [n for n in sp.__all__ if f"`{n}" not in (ROOT / "docs/api.md").read_text("utf-8")] == []
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), (page.name, target)
