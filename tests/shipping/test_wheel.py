import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_a_wheel_holds_every_file_of_the_package(tmp_path):
    # From a copy, since setuptools would also pack what an earlier build left in the checkout.
    shutil.copytree(ROOT / "rise", tmp_path / "rise", ignore=shutil.ignore_patterns("__pycache__", ".*"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path)
    wanted = {path.relative_to(tmp_path).as_posix() for path in tmp_path.glob("rise/**/*") if path.is_file()}
    build = "from setuptools import build_meta; build_meta.build_wheel('dist')"
    done = subprocess.run([sys.executable, "-c", build], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    with zipfile.ZipFile(*tmp_path.glob("dist/*.whl")) as wheel:
        packed = {name for name in wheel.namelist() if name.startswith("rise/")}
        metadata = {Path(name).name: wheel.read(name) for name in set(wheel.namelist()) - packed}
    assert packed == wanted and "rise/py.typed" in packed
    assert b"rise = rise.tools.command:main" in metadata["entry_points.txt"] and b"MIT" in metadata["LICENSE"]
