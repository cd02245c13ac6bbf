"""Labels Atari games without a card. Judge the `player` row of each contact sheet.

python benchmarks/players.py [GAME...] [--out runs/players]
"""

import argparse
from pathlib import Path

from insight_toolkit.common.errors import UserError
from insight_toolkit.pipeline import runner
from insight_toolkit.pipeline.validation import load_run_config
from insight_toolkit.runs import artifacts

ATARI_100K_GAMES = (
    "Alien Amidar Assault Asterix BankHeist BattleZone Boxing Breakout ChopperCommand CrazyClimber "
    "DemonAttack Freeway Frostbite Gopher Hero Jamesbond Kangaroo Krull KungFuMaster MsPacman Pong "
    "PrivateEye Qbert RoadRunner Seaquest UpNDown"
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "games", nargs="*", default=f"{ATARI_100K_GAMES} BeamRider Enduro SpaceInvaders".split()
    )
    parser.add_argument("--out", type=Path, default=Path("runs/players"))
    arguments = parser.parse_args()
    for game in arguments.games:
        settings = {"env": game, "record": {"clips": 48, "skip": 32}, "label": {"card": False}}
        try:
            directory = runner.run_pipeline(load_run_config(settings), arguments.out / game, until="label")
        except UserError as error:
            print(f"{game}: {error}")
            continue
        fraction = (directory.read_arrays(artifacts.LABELS)["presence"][..., 0] == 1).mean()
        print(f"{game}: player in {fraction:.0%} of frames, {directory.path / artifacts.CONTACT_SHEET}")


if __name__ == "__main__":
    main()
