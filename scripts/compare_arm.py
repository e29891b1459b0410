"""Installs the aarch64 wheel into an arm64 Python under qemu, and compares its answers with this
machine's. It shows that the wheel is correct, and says nothing about a board's speed.

    make wheel-arm
    python scripts/compare_arm.py dist/lasear-*aarch64.whl MODEL DATA

Needs qemu-user, and the arm64 packages that wheel-arm.sh unpacks. Give it only a few hundred
pulses: emulated floating point is slow.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import click

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
ARM_ROOT = Path(os.environ.get("LASEAR_ARM_ROOT", CACHE / "lasear/arm64"))
GLIBC_MINORS = range(17, 36)  # up to JetPack 6's
# Float differs by the order of its sums. Int8 kernels may round a value to the next level, which
# can turn a close call, so it is held to the agreement that export asks of it.
LEAST_AGREEMENT = {"tflite-float": 1.0, "tflite-int8": 0.98}
CPU_PARTS = {"cortex-a72": 0xD08, "cortex-a76": 0xD0B}  # of the Pi 4 and the Pi 5
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def install(wheel: Path, target: Path) -> None:
    version = (ARM_ROOT / "usr/bin/python3").resolve().name.removeprefix("python")
    platforms = ["linux", "manylinux2014", *(f"manylinux_2_{minor}" for minor in GLIBC_MINORS)]
    options = [f"--platform={platform}_aarch64" for platform in platforms]
    options += [f"--python-version={version}", "--only-binary=:all:", f"--target={target}"]
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", *options, wheel], check=True)


def arm_python(cpu: str) -> list:
    # qemu 7 shows the guest this machine's /proc/cpuinfo, on which LiteRT crashes.
    fields = (
        "CPU implementer : 0x41\nCPU architecture: 8\nCPU variant : 0x0\n"
        f"CPU part : {CPU_PARTS[cpu]:#x}\nCPU revision : 0\n"
    )
    (ARM_ROOT / "proc").mkdir(exist_ok=True)
    (ARM_ROOT / "proc/cpuinfo").write_text(
        "".join(f"processor : {n}\n{fields}\n" for n in range(os.cpu_count() or 1))
    )
    return ["qemu-aarch64", "-cpu", cpu, "-L", ARM_ROOT, ARM_ROOT / "usr/bin/python3"]


def classify(python: list, environment: dict, *arguments: object) -> list[dict]:
    command = [*python, "-m", "lasear", "classify", *arguments, "--json"]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, env=environment).stdout
    return [json.loads(line) for line in output.splitlines()]


@click.command(help=__doc__)
@click.argument("wheel", type=FILE)
@click.argument("model", type=FILE)
@click.argument("data", type=FILE)
def main(wheel: Path, model: Path, data: Path) -> None:
    matched = True
    with TemporaryDirectory() as packages:
        install(wheel, Path(packages))
        for backend, least in LEAST_AGREEMENT.items():
            arguments = model, data, "--backend", backend
            here = classify([sys.executable], dict(os.environ), *arguments)
            for cpu in CPU_PARTS:
                environment = {"PATH": os.environ["PATH"], "PYTHONPATH": packages}
                there = classify(arm_python(cpu), environment, *arguments)
                pairs = list(zip(here, there, strict=True))
                faults = sum(a["fault"] != b["fault"] for a, b in pairs)
                answers = [(a, b) for a, b in pairs if a["tissue"] or b["tissue"]]
                if not answers:
                    raise click.ClickException(f"{model} answers no pulse of {data}")
                same = sum(a["tissue"] == b["tissue"] for a, b in answers)
                gap = max(
                    abs(probability - b["probabilities"][name])
                    for a, b in answers
                    if a["probabilities"] and b["probabilities"]
                    for name, probability in a["probabilities"].items()
                )
                click.echo(
                    f"{backend} on {cpu}: {same} of {len(answers)} answers agree, {faults} faults "
                    f"differ, probabilities differ by at most {gap:.2g}"
                )
                matched &= not faults and same >= least * len(answers)
    sys.exit(not matched)


if __name__ == "__main__":
    main()
