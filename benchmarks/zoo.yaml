# The settings of the shipped agents:  insight sweep benchmarks/zoo.yaml
games: [pong, freeway, breakout, space_invaders, ms_pacman, enduro, qbert, seaquest, beam_rider]
seeds: 0
resources: {cpus: 1}
by_game:
  breakout: {train: {reward_transform: clip}}
  # With many objects and actions, the formula's steps all go to one larger size, and it explores more.
  space_invaders: &large
    train: {reward_transform: clip}
    steps: 2_500_000
    extract: {share: 0.4, sizes: [100]}
    symbolic: {options: {rounds: {100: 10}, drafts: 0, exploration: 0.3}}
  ms_pacman: *large
  seaquest: *large
  enduro:
    steps: 1_200_000
    extract: {share: 0.4, sizes: [100]}
    symbolic: {options: {rounds: {100: 5}, drafts: 0, exploration: 0.3}}
  qbert: &long
    steps: 3_000_000
    extract: {share: 0.4}
  beam_rider: *long
