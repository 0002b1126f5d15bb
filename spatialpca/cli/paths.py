"""The flags that name a command's output folder and its catalog."""

from pathlib import Path
from typing import Any

import click

catalog_option = click.option(
    "--catalog", metavar="FILE", help="Your own catalog, in place of the packaged one."
)


def out_option(**default: Any) -> Any:
    return click.option(
        "--out",
        type=click.Path(file_okay=False, writable=True, path_type=Path),
        callback=lambda _context, _option, path: path.expanduser(),
        metavar="DIR",
        help="The folder to write to.",
        **default,
    )
