#!/usr/bin/env bash
# The CUDA tests and the speed benchmark, for a GPU machine that has torch but no network.
#
#   benchmarks/cuda.sh wheels       where there is a network: fetch what that machine lacks into .whl/
#   benchmarks/cuda.sh              there: install from .whl/, then test and measure
#   benchmarks/cuda.sh COMMAND...   there: install from .whl/, then run COMMAND
set -euo pipefail
cd "$(dirname "$0")/.."

if [ "${1:-}" = wheels ]; then
  packages='ale.py|annotated.types|av|farama.notifications|gymnasium|psutil|pydantic|pydantic.core|ruamel.yaml'
  packages+='|tenacity|typer|typing.extensions|typing.inspection'
  pinned=$(python3 -m pip freeze | grep -iE "^($packages)==")
  # Two versions of one package would fail the install.
  rm -f .whl/*.whl
  # shellcheck disable=SC2086
  python3 -m pip download --quiet --no-deps --only-binary=:all: --python-version "${PYTHON_VERSION:-3.12}" \
    --platform manylinux_2_28_x86_64 --platform manylinux2014_x86_64 --dest .whl $pinned stable-baselines3
  python3 -m pip wheel --quiet --no-deps --wheel-dir .whl madgrad .
  exit
fi

site=$(mktemp -d)
python3 -m pip install --quiet --no-index --no-deps --ignore-requires-python --no-compile --target "$site" .whl/*.whl
# The project's wheel supplies the entry point. The code is that of this checkout.
export PYTHONPATH="$PWD:$PWD/plugins:$site" PATH="$site/bin:$PATH" PYTHONUNBUFFERED=1
if [ $# -gt 0 ]; then
  exec "$@"
fi
# Other test files import packages that such a machine may lack.
# shellcheck disable=SC2046
python3 -m pytest -m cuda $(grep -rl --include='test_*.py' mark.cuda tests)
python3 benchmarks/speed.py pong space_invaders ms_pacman --device cuda
