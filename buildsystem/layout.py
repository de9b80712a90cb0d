"""Finds the packages and the compiled modules, so that no list of them has to be kept."""

from configparser import ConfigParser
from pathlib import Path


def find_packages(root: Path) -> dict[str, Path]:
    """Map each package's installed name to its folder, starting from setup.cfg's `package_dir`."""
    config = ConfigParser()
    config.read(root / "setup.cfg", "utf-8")
    packages = {}
    for line in config["options"]["package_dir"].strip().splitlines():
        name, _, top = (part.strip() for part in line.partition("="))
        for init in sorted((root / top).rglob("__init__.py")):
            packages[".".join((name, *init.parent.relative_to(root / top).parts))] = init.parent
    return packages


def find_compiled_modules(root: Path) -> dict[str, Path]:
    """Map the installed name of each module that has a .pxd to its .py file."""
    return {
        f"{package}.{pxd.stem}": pxd.with_suffix(".py")
        for package, folder in find_packages(root).items()
        for pxd in sorted(folder.glob("*.pxd"))
    }
