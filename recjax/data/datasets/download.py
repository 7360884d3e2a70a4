"""Fetching a published file, checked against its checksum."""

import hashlib
import http.client
import shutil
import urllib.request
from pathlib import Path

import tqdm

from recjax import files
from recjax.errors import RecjaxError


def fetch(url: str, sha256: str, path: Path) -> None:
    """Downloads `url` to `path`, which exists afterwards only if its checksum is right."""
    try:
        response = urllib.request.urlopen(url, timeout=60)
    except (OSError, http.client.HTTPException) as error:
        raise RecjaxError(f"Cannot download {url}: {error}.") from error
    with response, files.atomic(path, make_folder=True) as scratch:
        bar = tqdm.tqdm.wrapattr(response, "read", response.length, desc=path.name, disable=None)
        with bar as source, scratch.open("w+b") as target:
            try:
                shutil.copyfileobj(source, target)
            except (ConnectionError, TimeoutError, http.client.HTTPException) as error:
                raise RecjaxError(f"The download of {url} broke off: {error}.") from error
            target.seek(0)
            found = hashlib.file_digest(target, "sha256").hexdigest()
        if found != sha256:
            raise RecjaxError(
                f"The download of {url} has the SHA-256 checksum {found}, not the published "
                f"{sha256}. It is damaged or has changed, and was discarded."
            )
