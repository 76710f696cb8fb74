"""Each way to install gives a package that works with the checkout gone. No index is contacted."""

import os
import shutil
import sys
import zipfile
from pathlib import Path

import pytest

from support import SOURCE, run, script, started

PIP = sys.executable, "-m", "pip", "--disable-pip-version-check", "--no-cache-dir"
OFFLINE = "--no-index", "--no-deps", "--no-build-isolation"
CHECK = """
    import sys, hpcload
    images, labels = next(iter(hpcload.Loader(sys.argv[1], 50, output="numpy")))
    assert images.shape == (50, 3, 12, 12) and labels.sum() == 100
    print(hpcload.__file__)
    print(*{line.split()[-1] for line in open("/proc/self/maps")}, sep="\\n")
"""


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    monkeypatch.delenv("HPCLOAD_LIBRARY")
    monkeypatch.delenv("PYTHONPATH")
    monkeypatch.setenv("CFLAGS", "-O0")  # three builds, and none is timed
    monkeypatch.chdir(tmp_path)
    for folder in ("include", "src", "python"):
        leftovers = shutil.ignore_patterns("build", "*.egg-info", "*.so", "*.o", ".libs")
        shutil.copytree(SOURCE / folder, tmp_path / "checkout" / folder, ignore=leftovers)
    shutil.copy(SOURCE / "configure.ac", tmp_path / "checkout")
    return tmp_path / "checkout"


def install_and_use(what, checkout, classes):
    """Returns the files that the process had mapped."""
    site = checkout.parent / "site"
    run(*PIP, "install", *OFFLINE, "--target", site, what)
    shutil.rmtree(checkout)
    output = run(*script(CHECK, classes), env=os.environ | {"PYTHONPATH": str(site)})
    package, *mapped = output.splitlines()
    assert package == str(site / "hpcload/__init__.py")
    assert str(site / "hpcload/libhpcload.so") in mapped
    assert (site / "hpcload/py.typed").exists()
    return mapped


def test_from_the_folder(checkout, classes):
    install_and_use("./checkout/python", checkout, classes)


def test_from_a_git_url(checkout, classes):
    git = "git", "-C", checkout, "-c", "user.name=test", "-c", "user.email=test@example.org"
    run(*git, "init", "-q")
    run(*git, "add", ".")
    run(*git, "commit", "-qm", "Everything", "--no-gpg-sign")
    install_and_use(f"git+file://{checkout}#subdirectory=python", checkout, classes)


def test_from_a_wheel_made_from_the_source_distribution(checkout, classes, monkeypatch):
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", "dist", checkout / "python")
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")  # patchelf
    run(sys.executable, "-m", "auditwheel", "repair", *Path("dist").glob("*-py3-none-*.whl"))
    [wheel] = Path("wheelhouse").glob("hpcload-*-py3-none-*manylinux*.whl")
    assert any(name.endswith("/LICENSE") for name in zipfile.ZipFile(wheel).namelist())

    monkeypatch.setenv("CC", "false")
    mapped = install_and_use(wheel, checkout, classes)
    for library in ("libjpeg", "libdeflate", "libwebp", "libzstd", "libxxhash"):
        assert any(f"/site/hpcload.libs/{library}-" in path for path in mapped)


def test_missing_headers_name_their_packages(checkout):
    environment = os.environ | {"PKG_CONFIG_LIBDIR": "/nowhere", "PKG_CONFIG_PATH": ""}
    with started(*PIP, "wheel", *OFFLINE, checkout / "python", env=environment) as process:
        assert "libdeflate-dev" in "".join(process.communicate(timeout=300))
    assert process.returncode != 0
