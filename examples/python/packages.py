"""Prints the packages of this interpreter's environment, as JSON.

It is run with -I -S, so that listing packages runs none of their .pth files. It
needs no pip, which some environments lack.
"""

import json
import re
import site
import sys
from importlib import metadata
from pathlib import Path


def site_directories() -> list[str]:
    """Return the directories that Python would search without -I -S."""
    shared = [site.getusersitepackages(), *site.getsitepackages([sys.base_prefix])]
    prefix = Path(sys.executable).parent.parent
    config = prefix / "pyvenv.cfg"
    if not config.is_file():
        return shared
    sys.prefix = str(prefix)  # Debian's site module looks at this too
    own = site.getsitepackages([sys.prefix])
    if re.search(rb"(?i)include-system-site-packages\s*=\s*true", config.read_bytes()):
        return own + shared
    return own


def main() -> None:
    """Print each package once, in the version that an import would find."""
    found: dict[str, dict[str, str]] = {}
    for package in metadata.distributions(path=site_directories()):
        if not (package.read_text("METADATA") or package.read_text("PKG-INFO")):
            continue  # left behind by an interrupted install
        if name := package.metadata["Name"]:
            found.setdefault(name.lower(), {"name": name, "version": package.version})
    json.dump([found[name] for name in sorted(found)], sys.stdout)


if __name__ == "__main__":
    main()
