"""Two files of JAX's tests through the harness, against plain pytest on the same files.

python -m benchmarks.overhead --python STACK/bin/python [--git JAX_CLONE]
"""

import argparse
import json
import statistics
import tempfile
import xml.etree.ElementTree as ET
from collections import Counter
from pathlib import Path

from benchmarks.common import HARNESS, timed
from harness.config.loading import load_config
from harness.config.plan import make_plan
from harness.results.run import load_run
from harness.stack.opening import open_stack
from harness.stack.probing import probe
from harness.stack.staging import stage


def plain_counts(junit: Path) -> Counter[str]:
    names = {"failure": "failed", "error": "failed", "skipped": "skipped"}
    cases = ET.parse(junit).iter("testcase")
    return Counter(next((names[e.tag] for e in case if e.tag in names), "passed") for case in cases)


def compare(folder: Path, pairs: int) -> None:
    config = load_config(folder / "harness.toml")
    stack = open_stack(config, "default")
    fingerprint = probe(stack, "cpu").fingerprint
    planned = make_plan(config, ["preci"], folder).suites["jax-ut"]
    suite, record = stage(planned, config, stack, fingerprint)
    if suite is None:
        raise SystemExit(record.unavailable)
    env = {**stack.env, "JAX_PLATFORMS": "cpu", "PYTHONPATH": str(suite.packages or "")}
    plain = [stack.python, "-m", "pytest", "-q", *map(suite.path_of, suite.scopes)]
    timed([*plain, f"--junitxml={folder / 'plain.xml'}"], suite.root, env)  # warms the caches too
    ratios = []
    for pair in range(pairs):
        out = folder / str(pair)
        sides = {
            "pytest": (plain, suite.root, env),
            "harness": ([*HARNESS, "run", "preci", "--backend=cpu", "--out", out], folder, None),
        }
        seconds = {name: timed(*sides[name]) for name in sorted(sides, reverse=pair % 2 == 1)}
        ratios.append(seconds["harness"] / seconds["pytest"])
        print(f"pytest {seconds['pytest']:.1f} s, harness {seconds['harness']:.1f} s", flush=True)
    print(f"jax {fingerprint.packages['jax']}: median ratio {statistics.median(ratios):.3f}")
    print(f"  pytest:  {sorted(plain_counts(folder / 'plain.xml').items())}")
    print(f"  harness: {sorted(load_run(folder / '0').counts().items())}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", required=True, type=Path, help="the stack's interpreter")
    parser.add_argument("--git", help="a clone of JAX, in place of GitHub")
    parser.add_argument("--pairs", type=int, default=3)
    arguments = parser.parse_args()
    files = ["tests/lax_numpy_einsum_test.py", "tests/lax_numpy_vectorize_test.py"]
    lines = ["[tiers.preci]", 'suites = ["jax-ut"]', f"only.jax-ut = {files}", "[stacks.default]"]
    lines.append(f"python = {json.dumps(str(arguments.python.absolute()))}")
    if arguments.git:
        lines += ["[suites.jax-ut]", f"git = {json.dumps(str(Path(arguments.git).absolute()))}"]
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "harness.toml").write_text("\n".join(lines))
        compare(Path(scratch), arguments.pairs)


if __name__ == "__main__":
    main()
