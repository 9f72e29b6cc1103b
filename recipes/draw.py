"""Run a recipe's study, and draw its map and its evidence.

python recipes/draw.py recipes/wildfire/study.yaml out/wildfire
"""

import sys
from pathlib import Path

import geonudge as gn

study, out = map(Path, sys.argv[1:])
result = gn.run(study, out)
result.plot().savefig(out / "map.png", dpi=110)
result.plot_evidence().savefig(out / "evidence.png", dpi=110)
summary = result.summary
print(summary["message"], *summary["reasons"][1:], *summary["notes"], sep="\n")
print(f"See map.png, evidence.png and report.html in {out}.")
