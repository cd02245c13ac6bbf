env: Catch-v0
seed: 0
steps: 40000
device: cpu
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
      gate: 4
    max_terms: null
    sparsity: 0.0001
    step_size: 0.028
    rounds: {}
    exploration: 0.09
    focus: 2.0
    race_share: 0.6
    exchanges: 1
algorithm:
  name: ppo
  options:
    width: 32
    learning_rate: 0.0015
    gamma: 0.9
    gae_lambda: 0.92
    student_gae_lambda: 0.97
    clip: 0.2
    epochs: 4
    minibatches: 4
    entropy: 0.01
    student_entropy: 0.001
    max_gradient_norm: 0.5
llm: null
rules:
  noops: 30
  max_frames: 108000
  merge_actions: true
record:
  clips: 24
  steps: 16
  skip: 4
label:
  every: 1
  card: true
  max_kinds: 8
  spares: 1
  cpu_frames: 48
pretrain:
  batches: 200
  batch_size: 32
  learning_rate: 0.006
train:
  environments: 32
  horizon: 32
  sticky: 0.25
  label_every: 128
  perception_learning_rate: 0.0005
extract:
  share: 0.25
  sizes:
  - 12
  - 25
  games: 4
evaluate:
  episodes: 6
  sticky: 0.25
explain:
  games: 2
  steps: 100
  prompts: null
