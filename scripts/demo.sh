#!/usr/bin/env bash
# Usage: demo.sh FOLDER
# The whole way of a pulse, on simulated data. It replaces its own earlier files in FOLDER.
set -euo pipefail
mkdir -p "$1"
cd "$1"

step() { printf '\n\033[1m%s\033[0m\n' "$1"; }
show() { printf '$ %s\n' "$*"; "$@"; }

# live RECORDING MODEL OPTION...: serve the recording on a pseudo-terminal, and listen to it.
live() {
    local recording=$1 model=$2 first source
    shift 2
    coproc emulator { exec lasear emulate "$recording" --rate 10 --json 2>/dev/null; }
    trap 'kill "${emulator_PID:-}" 2>/dev/null || true' EXIT
    read -r first <&"${emulator[0]}"
    source=$(python -c 'import json, sys; print(json.loads(sys.argv[1])["source"])' "$first")
    show lasear run "$model" --source "$source" "$@"
    kill "${emulator_PID:-}" 2>/dev/null || true
    wait
}

step "Simulate five tissues, and new specimens to try the models on"
show lasear simulate tissues.pulses --holes 2 --pulses 40 --force
show lasear simulate unseen.pulses --specimens 1 --holes 1 --pulses 14 --seed 1 --force
show lasear simulate layered.pulses --layered --specimens 1 --holes 1 --pulses 30 --seed 1 --force

step "The paper's best network: a short training, int8, then live over an emulated serial link"
show lasear train tissues.pulses --out paper --model cnn-fcnn --max-epochs 20 --no-cross-fit --force
show lasear export paper --out paper.lasear --force
live unseen.pulses paper.lasear --pulses 28

step "The default model, which answers from the first pulse"
show lasear train tissues.pulses --out run --force
show lasear export run --out model.lasear --force

step "A hole through hard bone into marrow: the permit is withdrawn at the boundary"
live layered.pulses model.lasear --allow hard_bone --pulses 24 --record hole.pulses --force

printf '\nAll of this was simulated. To look at each pulse: lasear monitor %s\n' "$PWD/hole.pulses"
