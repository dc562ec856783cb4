"""`pyagent calibrate` on code that people have graded, with SmolLM2-360M as the judge. See docs/calibration.md.

python -m benchmarks.real_calibration graded_code.jsonl --db calibration.db > calibration.json
"""

import sys

from benchmarks.real_lift import LOOPS, arguments, pyagent

if __name__ == "__main__":
    given = arguments(__doc__)
    labels = "--label-column", "human_score", "--label-scale", 0, 4, "--pass-mark", 3
    sys.exit(pyagent(given, "calibrate", LOOPS / "graded_code.toml", given.data, *labels, "--repeats", 2))
