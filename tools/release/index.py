"""A static package index, as PEP 503 describes it."""

import hashlib
import html
import os
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote

from tools.release import PROJECT


def write_index(folder: Path, files: Iterable[Path], requires_python: str) -> None:
    """Its links are relative, so it can be served from anywhere that the files go with it."""
    project = folder / PROJECT
    _write_page(folder, "Simple index", [f'<a href="{PROJECT}/">{PROJECT}</a>'])
    _write_page(project, f"Links for {PROJECT}", [_link(file, project, requires_python) for file in files])


def _link(file: Path, page_folder: Path, requires_python: str) -> str:
    # Quoted, as some servers read the "+" of a local version as a space.
    address = quote(os.path.relpath(file, page_folder))
    address += f"#sha256={hashlib.sha256(file.read_bytes()).hexdigest()}"
    return f'<a href="{address}" data-requires-python="{html.escape(requires_python)}">{file.name}</a>'


def _write_page(folder: Path, title: str, links: Iterable[str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    body = "".join(f"{link}<br>\n" for link in links)
    page = f"<!DOCTYPE html>\n<html>\n<head><title>{title}</title></head>\n<body>\n{body}</body>\n</html>\n"
    (folder / "index.html").write_text(page)
