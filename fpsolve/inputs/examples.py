"""The built-in examples. Listing them needs no numerical library."""

from pathlib import Path

EXAMPLES = {path.stem: path for path in sorted(Path(__file__).parent.with_name("examples").glob("*.toml"))}
