env: ALE/Pong-v5
seed: 1
steps: 2400000
device: auto
tensorboard: false
segmenter:
  name: color
  options:
    max_size: 0.25
    gap: 2
tracker:
  name: hungarian
  options:
    reach: 0.08
    patience: 3
backbone:
  name: heatmap
  options:
    channels: 32
    layers: 2
symbolic:
  name: eql
  options:
    units:
      gate: 16
      product: 3
      identity: 2
    max_terms: null
    sparsity: 0.0001
    step_size: 0.028
    rounds:
      '50': 2
    exploration: 0.09
    focus: 2.0
    race_share: 0.6
    exchanges: 12
algorithm:
  name: ppo
  options:
    width: 96
    learning_rate: 0.0015
    gamma: 0.99
    gae_lambda: 0.92
    student_gae_lambda: 0.97
    clip: 0.2
    epochs: 6
    minibatches: 8
    entropy: 0.01
    student_entropy: 0.001
    max_gradient_norm: 0.5
llm: null
rules:
  noops: 30
  max_frames: 108000
  merge_actions: true
record:
  clips: 256
  steps: 24
  skip: 16
label:
  every: 1
  card: true
  max_kinds: 8
  spares: 1
  cpu_frames: 48
pretrain:
  batches: 1500
  batch_size: 32
  learning_rate: 0.006
train:
  environments: 64
  horizon: 64
  sticky: 0.25
  label_every: 128
  perception_learning_rate: 0.0005
extract:
  share: 0.375
  sizes:
  - 25
  - 50
  - 100
  games: 8
evaluate:
  episodes: 30
  sticky: 0.25
explain:
  games: 8
  steps: 600
  prompts: null
