"""`make card`: checks and measures rise on a GPU, or with none rehearses that in the emulator."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
COMMITTED = ROOT / "benchmarks" / "results"
