"""xarray in, xarray out: opening, selecting and preparing fields."""
