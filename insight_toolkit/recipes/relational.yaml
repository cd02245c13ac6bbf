# One line scores every move, and is trained directly on reward. See docs/relational.md.
steps: 1_000_000
symbolic: relational
rules: {merge_actions: false}
variables: {style: relational, surroundings: false}
algorithm:
  name: ppo
  options:
    learning_rate: 1e-3
    decay: 0.7
    gamma: 0.994
    student_gae_lambda: 0.75
train:
  environments: 64
  horizon: 32
  actor: symbolic
  guidance: 0
  reward_exponent: 0.75
  life: 2
  backdate_losses: true
extract:
  share: 0.3
  sizes: [15, 30, 60]
  tolerance: 0.1
