"""Fetch the public files that data sets are read from."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import pooch

from llm4gcl_core.errors import RunError
from llm4gcl_core.files import atomic, data_dir


@dataclass(frozen=True)
class Download:
    folder: str
    url: str
    sha256: str | None = None
    git_blob: str | None = None  # where only Git's hash of the file is known
    name: str | None = None  # on disk, where it is not the URL's last part

    @property
    def path(self) -> Path:
        return data_dir() / self.folder / (self.name or self.url.rsplit("/", 1)[1])

    def fetch(self) -> Path:
        """The file's path. One that is already there is checked, and never replaced."""
        if self.path.exists():
            if not self._intact(self.path):
                raise RunError(
                    f"{self.path} does not have the expected checksum. Move it away, and it "
                    f"will be downloaded again from {self.url}"
                )
            return self.path
        try:
            with atomic(self.path) as draft:
                pooch.HTTPDownloader(progressbar=True, timeout=30)(self.url, str(draft), None)
                if not self._intact(draft):
                    raise OSError("what arrived has the wrong checksum")
        except OSError as error:
            raise RunError(
                f"Could not download {self.url}\nSave that file as {self.path} and run again "
                f"(LLM4GCL_DATA moves the folder). The cause: {error}"
            ) from error
        return self.path

    def _intact(self, path: Path) -> bool:
        if self.git_blob:
            blob = b"blob %d\0" % path.stat().st_size + path.read_bytes()
            return hashlib.sha1(blob).hexdigest() == self.git_blob
        return self.sha256 is None or pooch.file_hash(str(path)) == self.sha256


def github(repository: str, commit: str) -> str:
    return f"https://raw.githubusercontent.com/{repository}/{commit}"
