"""Regional maps in production: `spatialpca batch` against a plain xeofs and Cartopy loop.

Both run as fresh processes, and write a netCDF file, a CSV and a PNG of three maps and three PCs
for each of 6 regions x 4 seasons. Needs ersst_global_monthly.nc in SPATIALPCA_TEST_DATA.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import xarray as xr

from .harness import best_time, print_table

# South, north, west, east; none crosses Greenwich, so the plain loop needs only slices.
REGIONS = {
    "tropical-pacific": (-20, 20, 120, 290),
    "north-pacific": (20, 64, 120, 250),
    "north-atlantic": (0, 64, 280, 358),
    "south-atlantic": (-50, 0, 300, 358),
    "indian-ocean": (-30, 26, 40, 120),
    "south-pacific": (-60, -20, 150, 290),
}
SEASONS = {"DJF": 12, "MAM": 3, "JJA": 6, "SON": 9}
MODES = 3


def plain_loop(source, out, coast_file):
    """What a user would write. It reads the file once, and its coastlines are Cartopy's way of
    drawing the same shorelines as ours, as Natural Earth's would need a download."""
    import cartopy.crs as ccrs
    import cartopy.feature
    import matplotlib.pyplot as plt
    import shapely
    import xeofs

    lines = shapely.from_wkb(Path(coast_file).read_bytes()).geoms
    coast = cartopy.feature.ShapelyFeature(list(lines), ccrs.PlateCarree())
    sst = xr.open_dataset(source)["sst"].load().sortby("lat")
    for region, (south, north, west, east) in REGIONS.items():
        box = sst.sel(lat=slice(south, north), lon=slice(west, east))
        quarters = box.resample(time="QS-DEC").mean().isel(time=slice(1, -1))
        for season, month in SEASONS.items():
            model = xeofs.single.EOF(n_modes=MODES, use_coslat=True)
            model.fit(quarters.sel(time=quarters.time.dt.month == month), "time")
            eofs, pcs = model.components().drop_attrs(), model.scores().drop_attrs()
            shares = model.explained_variance_ratio().drop_attrs()
            name = Path(out, f"{region}_{season}")
            xr.Dataset({"eofs": eofs, "pcs": pcs, "shares": shares}).to_netcdf(f"{name}.nc")
            pcs.to_pandas().T.to_csv(f"{name}.csv")
            figure = plt.figure(figsize=(10, 7))
            for row in range(MODES):
                projection = ccrs.PlateCarree(central_longitude=(west + east) / 2)
                ax = figure.add_subplot(MODES, 2, 2 * row + 1, projection=projection)
                eofs[row].plot(ax=ax, transform=ccrs.PlateCarree(), cmap="RdBu_r", center=0)
                ax.add_feature(coast, facecolor="none", edgecolor="k", linewidth=0.5)
                ax.gridlines(draw_labels=["left", "bottom"])
                ax.set_title(f"Mode {row + 1} ({float(shares[row]):.1%})")
                pcs.sel(mode=row + 1).plot(ax=figure.add_subplot(MODES, 2, 2 * row + 2))
            figure.savefig(f"{name}.png", dpi=130)
            plt.close(figure)


def write_inputs(source, folder):
    import shapely
    import yaml

    from spatialpca.plot.coastlines import shorelines

    regions = {name: {"lat": list(b[:2]), "lon": list(b[2:])} for name, b in REGIONS.items()}
    jobs = {"sources": {"sst": str(source)}, "regions": regions, "seasons": list(SEASONS)}
    (folder / "jobs.yaml").write_text(yaml.safe_dump(jobs | {"modes": MODES}))
    points = shorelines("c")  # the coarsest, which favours the loop
    pieces = np.split(points, np.flatnonzero(np.isnan(points[:, 0])))
    lines = [piece[~np.isnan(piece[:, 0])] for piece in pieces]
    coast = shapely.MultiLineString([line for line in lines if len(line) > 1])
    (folder / "coast.wkb").write_bytes(coast.wkb)


def typical_difference(ours, theirs):
    """In the modes' percentages of the variance. The loop does not weigh months by length."""
    differences = []
    for path in theirs.glob("*.nc"):
        own = xr.load_dataset(ours / f"sst_{path.stem}_pca" / "eofs.nc")["variance_fraction"]
        differences.append(100 * float(abs(own - xr.load_dataset(path)["shares"]).max()))
    return float(np.median(differences))


def main():
    if "SPATIALPCA_TEST_DATA" not in os.environ:
        print("\nThe batch benchmark needs real data: set SPATIALPCA_TEST_DATA to their folder.")
        return
    source = Path(os.environ["SPATIALPCA_TEST_DATA"], "ersst_global_monthly.nc").absolute()

    def seconds(*arguments):
        command = [sys.executable, "-W", "ignore::FutureWarning", *map(str, arguments)]
        options = {"check": True, "stdout": subprocess.DEVNULL, "cwd": Path(__file__).parents[1]}
        return best_time(lambda: subprocess.run(command, **options), repeats=1)

    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        write_inputs(source, folder)
        ours, theirs = folder / "ours", folder / "theirs"
        theirs.mkdir()
        batch = ("-m", "spatialpca", "batch", folder / "jobs.yaml", "--out", ours)
        loop = "import sys, benchmarks.batch as b; b.plain_loop(*sys.argv[1:])"
        times = {
            "xeofs and Cartopy loop": seconds("-c", loop, source, theirs, folder / "coast.wkb"),
            "spatialpca batch": seconds(*batch),
            "spatialpca batch, rerun unchanged": seconds(*batch),
        }
        rows = [(name, t, times["xeofs and Cartopy loop"] / t) for name, t in times.items()]
        title = "6 regions x 4 seasons of ERSST, with figures"
        print_table(title, ["run", "seconds", "times as fast"], rows)
        difference = typical_difference(ours, theirs)
        print(f"\nThe variance shares differ by a median of {difference:.2f} percentage points.")


if __name__ == "__main__":
    main()
