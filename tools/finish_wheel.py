"""Makes a wheel self-contained: finish_wheel.py WHEEL FOLDER

auditwheel bundles the system's libraries, and the licence of each is added from its Debian package.
"""

import importlib.metadata
import pathlib
import re
import shutil
import subprocess
import sys
import tempfile

ROOT = pathlib.Path(__file__).resolve().parents[1]
COMMON_LICENCES = pathlib.Path("/usr/share/common-licenses")


def run(*command: object) -> str:
    return subprocess.run(
        list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def libraries_of_modules() -> list[str]:
    """They are large or under the GPL, so a module uses the system's own."""
    text = (ROOT / "cmake/modules.cmake").read_text()
    return " ".join(re.findall(r"^einkorn_module\(\S+ \S+ \S+ (.*)\)", text, re.MULTILINE)).split()


def package_of(bundled: str) -> str:
    """auditwheel has put a hash into the library's name."""
    name = re.sub(r"-[0-9a-f]{8}(?=\.)", "", bundled, count=1)
    return run("dpkg-query", "--search", f"*/{name}").split(":")[0]


def add_licences(wheel: pathlib.Path) -> None:
    packages = {package_of(library.name) for library in wheel.glob("einkorn.libs/*")}
    # Those that are only headers are compiled in.
    required = (ROOT / "cmake/dependencies.cmake").read_text()
    packages |= set(re.findall(r"^einkorn_require\((\S+) \S+\)", required, re.MULTILINE))
    folder = next(wheel.glob("*.dist-info")) / "licenses" / "bundled"
    folder.mkdir(parents=True)
    for package in packages:
        text = pathlib.Path("/usr/share/doc", package, "copyright").read_text()
        source = run(
            "dpkg-query", "--show", "--showformat=${source:Package} ${source:Version}", package
        )
        (folder / f"{package}.txt").write_text(f"From Debian's source package {source}.\n\n{text}")
        for licence in COMMON_LICENCES.iterdir():
            if str(licence) in text:
                shutil.copy(licence, folder)
    nanobind = next(file for file in importlib.metadata.files("nanobind") if file.name == "LICENSE")
    (folder / "nanobind.txt").write_text(nanobind.read_text())


def main(wheel: str, target: str) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = pathlib.Path(name)
        left_out = [f"--exclude=lib{name}.so.*" for name in libraries_of_modules()]
        run(sys.executable, "-m", "auditwheel", "repair", *left_out, "--wheel-dir", folder, wheel)
        run(
            sys.executable,
            "-m",
            "wheel",
            "unpack",
            "--dest",
            folder / "open",
            *folder.glob("*.whl"),
        )
        (unpacked,) = (folder / "open").iterdir()
        add_licences(unpacked)
        print(run(sys.executable, "-m", "wheel", "pack", "--dest-dir", target, unpacked), end="")


if __name__ == "__main__":
    main(*sys.argv[1:])
