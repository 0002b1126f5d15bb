"""A cache of remote netCDF files, which only whole and readable files enter."""

import hashlib
import os
import re
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from ..core.options import get_options
from .stores import check_complete, open_netcdf

CONNECTIONS = 4
PATIENCE = 30  # seconds without an answer


def cache_folder() -> Path:
    if folder := os.environ.get("SPATIALPCA_CACHE"):
        return Path(folder).expanduser().absolute()
    import pooch

    return Path(pooch.os_cache("spatialpca"))


def cache_path(address: str) -> Path:
    """The file's place in the cache: under its host, with the server's own folders."""
    parts = urlsplit(address)
    names = [parts.netloc.rpartition("@")[2], *unquote(parts.path).split("/")]
    if parts.query:
        names.insert(-1, hashlib.sha256(parts.query.encode()).hexdigest()[:16])
    safe = (re.sub(r'[\\:<>"|]|^\.+$', "_", name) for name in names if name)
    return cache_folder().joinpath(*safe)


def fetch(addresses: Sequence[str], *, refresh: bool = False) -> list[str]:
    """The local copies of the files. Those not yet in the cache are downloaded."""
    wanted = [a for a in dict.fromkeys(addresses) if refresh or not cache_path(a).exists()]
    if len(wanted) == 1:
        # pooch sets the real total, but first needs one to tell a bar from none.
        with _bar(desc=cache_path(wanted[0]).name, total=1, unit="B", unit_scale=True) as bar:
            _download(wanted[0], bar)
    elif wanted:
        with ThreadPoolExecutor(CONNECTIONS) as pool:  # an error cancels those not yet begun
            done = pool.map(partial(_download, bar=False), wanted)
            list(_bar(iterable=done, total=len(wanted), desc="Downloading", unit="file"))
    return [str(cache_path(address)) for address in addresses]


def list_folder(address: str) -> list[str]:
    """The names of the files in a remote folder; none if the server has no such folder."""
    import aiohttp
    import fsspec

    timeout = aiohttp.ClientTimeout(sock_connect=PATIENCE, sock_read=PATIENCE)
    web = {"client_kwargs": {"trust_env": True, "timeout": timeout}}
    system, path = fsspec.url_to_fs(address, **(web if address.startswith("http") else {}))
    try:
        return [name.rpartition("/")[2] for name in system.ls(path, detail=False)]
    except FileNotFoundError:
        return []
    except (OSError, aiohttp.ClientError) as error:
        raise OSError(by_hand(address, error, "its files in")) from None


def by_hand(address: str, cause: object, what: str = "it at") -> str:
    reason = re.sub(r".*(\[Errno -?\d+\][^\"')]*).*", r"\1", " ".join(str(cause).split()))
    return (
        f"cannot download {address} ({reason or type(cause).__name__}); "
        f"fetch it elsewhere and put {what} {cache_path(address)}"
    )


def _bar(**options: Any) -> Any:
    from tqdm import tqdm

    # None leaves it off where the output is a log, not a terminal.
    return tqdm(delay=1, leave=False, disable=None if get_options().progress else True, **options)


def _download(address: str, bar: Any) -> None:
    target = cache_path(address)
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=target.parent) as aside:
        path = str(Path(aside, "download"))
        try:
            _transfer(address, path, bar)
        except (OSError, ImportError) as error:
            raise OSError(by_hand(address, error)) from None
        try:
            check_complete(path)
            with open_netcdf(path):
                pass
        except OSError:
            raise OSError(by_hand(address, "what came is not a whole netCDF file")) from None
        Path(path).replace(target)


def _transfer(address: str, path: str, bar: Any) -> None:
    import fsspec
    import pooch

    if address.startswith("http"):
        pooch.HTTPDownloader(bar, chunk_size=2**18, timeout=PATIENCE)(address, path, None)
    else:
        system, remote = fsspec.url_to_fs(address)
        system.get_file(remote, path)
