"""Compute the references of stored flows, without fpsolve, and write them into cases/flows.json.

    python -m validation.store_flows cold1d barrier1d walls1d cauchy2d late2d cylinder2d

The stored uncertainty is the largest relative change between the last two levels of the reference solver. These
differ in their nodes, their time tolerance and, on a free axis, their box.
"""

import argparse
import json
import sys

import numpy as np

from validation.cases import FLOWS, read_case
from validation.reference import reference_log_norm

WORST_UNCERTAINTY = 1e-8


def main() -> int:
    entries = json.loads(FLOWS.read_text())
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="+", choices=list(entries))
    for name in parser.parse_args().names:
        truth = reference_log_norm(read_case(entries[name]), rtol=2e-10)
        uncertainty = float(np.max(truth.uncertainty / np.abs(truth.value)))
        print(f"{name}: relative uncertainty {uncertainty:.1e}\n{truth.value}", flush=True)
        if not uncertainty <= WORST_UNCERTAINTY:
            return 1
        entries[name] |= {"log_norm": truth.value.tolist(), "relative_uncertainty": uncertainty}
        blocks = (
            f' "{key}": {{\n' + ",\n".join(f'  "{k}": {json.dumps(v)}' for k, v in entry.items()) + "\n }"
            for key, entry in entries.items()
        )
        FLOWS.write_text("{\n" + ",\n".join(blocks) + "\n}\n")
    return 0


if __name__ == "__main__":
    sys.exit(main())
