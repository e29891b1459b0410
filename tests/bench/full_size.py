"""Time and peak memory of one fold of each network at the paper's size, to its early stop."""

import argparse
import json
import tempfile
from pathlib import Path

from measuring import measured

from lasear_host.designs import PAPER
from lasear_host.simulate import Simulation

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=[*PAPER, "sequential"])
    parser.add_argument("--all-folds", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        data = Simulation().write(Path(folder) / "full.pulses")
        for model in options.models:
            folds = [] if options.all_folds or model == "sequential" else ["--fold", 1]
            cost = measured("crossval", data, "--model", model, *folds, "--json", threads=1)
            report = json.loads(cost.output)
            print(
                f"{model}, {len(report['folds'])} fold(s), {report['folds'][0]['epochs']} epochs: "
                f"{cost}, balanced accuracy {report['balanced_accuracy']:.1%} (simulated)",
                flush=True,
            )
