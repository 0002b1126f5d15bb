# Datasets and regions by name. docs/catalog.md describes the keys.

datasets:
  cmap-monthly:
    description: CMAP monthly precipitation, standard (gauges and satellites), 2.5 degrees, from 1979
    source: https://downloads.psl.noaa.gov/Datasets/cmap/std/precip.mon.mean.nc
    <<: &cmap
      variable: precip
      units: mm/day
      citation: Xie and Arkin (1997), Bull. Amer. Meteor. Soc. 78, 2539-2558
      terms: Public data. Acknowledge NOAA PSL, Boulder, Colorado, as the provider.
  cmap-monthly-enhanced:
    description: CMAP monthly precipitation, enhanced (with reanalysis), 2.5 degrees, from 1979
    source: https://downloads.psl.noaa.gov/Datasets/cmap/enh/precip.mon.mean.nc
    <<: *cmap
  cmap-pentad:
    description: CMAP five-day precipitation, standard, 2.5 degrees, from 1979
    source: https://downloads.psl.noaa.gov/Datasets/cmap/std/precip.pentad.mean.nc
    <<: *cmap
  cmap-pentad-enhanced:
    description: CMAP five-day precipitation, enhanced, 2.5 degrees, from 1979
    source: https://downloads.psl.noaa.gov/Datasets/cmap/enh/precip.pentad.mean.nc
    <<: *cmap
  gpcp-monthly:
    description: GPCP monthly precipitation, 2.5 degrees, from 1979
    source: https://downloads.psl.noaa.gov/Datasets/gpcp/precip.mon.mean.nc
    variable: precip
    units: mm/day
    citation: Adler et al. (2003), J. Hydrometeor. 4, 1147-1167
    terms: Public data. Acknowledge NOAA PSL, Boulder, Colorado, as the provider.
  gpcp-daily:
    description: GPCP daily precipitation, 1 degree, from October 1996; a file for each day
    source: https://www.ncei.noaa.gov/data/global-precipitation-climatology-project-gpcp-daily/access/{year}/gpcp_v01r03_daily_d{year}{month}{day}_c*.nc
    start: 1996-10-01
    <<: &gpcp-daily
      variable: precip
      units: mm/day
      valid_min: 0
      citation: Huffman et al. (2001), J. Hydrometeor. 2, 36-50
      terms: Public data. Acknowledge the NOAA Climate Data Record program at NCEI.
  gpcp-daily-zarr:
    description: GPCP daily precipitation, 1 degree; Pangeo Forge's copy, read in place
    source: https://ncsa.osn.xsede.org/Pangeo/pangeo-forge/gpcp-feedstock/gpcp.zarr
    <<: *gpcp-daily

# Bounds are inclusive. Longitude runs eastwards from the first to the second.
regions:
  east-asia: {lat: [30, 50], lon: [120, 140], description: "Korea, Japan and north-east China"}
  tropics: {lat: [-30, 30], description: All longitudes}
  tropical-pacific: {lat: [-20, 20], lon: [120, 290], description: For El Nino}
  nino34: {lat: [-5, 5], lon: [190, 240], description: The Nino 3.4 box}
  north-pacific: {lat: [20, 70], lon: [110, 260], description: For the Pacific Decadal Oscillation}
  north-atlantic: {lat: [20, 80], lon: [-90, 40], description: For the North Atlantic Oscillation}
  south-asian-monsoon: {lat: [5, 35], lon: [65, 100], description: India and its neighbours}
  east-asian-monsoon: {lat: [20, 45], lon: [100, 145], description: "China, Korea and Japan"}
  west-african-monsoon: {lat: [0, 20], lon: [-20, 30], description: The Guinea coast and the Sahel}
  australian-monsoon: {lat: [-25, -5], lon: [110, 155], description: Northern Australia}
  north-american-monsoon: {lat: [15, 37], lon: [-118, -100], description: Mexico and the south-western US}
  south-american-monsoon: {lat: [-30, 0], lon: [-75, -35], description: The Amazon and central Brazil}
