# INSIGHT as published (Luo et al., 2024). docs/paper.md lists its variants, and where this differs.
steps: 10_000_000
backbone: paper_cnn
variables: {style: frames, last_action: false}
rules: {merge_actions: false}
algorithm:
  name: ppo
  options:
    width: 512
    compound: false
    learning_rate: 2.5e-4
    guided_learning_rate: 2.5e-4
    decay: 1
    clip: 0.1
    epochs: 4
    minibatches: 4
    entropy: 0.01
    student_entropy: 0.01
    value_weight: 0.25  # The authors weigh half the squared error by 0.5.
symbolic:
  name: eql
  options:
    # A sum of two weighted sums is one weighted sum, and a constant is a bias.
    units: {square: 4, cube: 4, identity: 8, product: 4}
    direct: false
    compound: false
    logit_scale: 10
    sparsity: 1e-3
    # The formula that training left is only pruned.
    rounds: {}
    step_size: 0
    exchanges: 0
    focus: 0
record: {clips: 400, steps: 28}  # 10,000 stacks of four frames
pretrain:
  batches: 150_000  # 600 epochs of 8,000 stacks
  validation_fraction: 0.2
  learning_rate: 3e-4
  weight_decay: 1e-4
  mistake_share: 0
train:
  environments: 8
  horizon: 128
  sticky: 0
  reward_transform: clip
  reward_scale: 1
  life: 0
  curiosity: 0
  inputs: features
  refine: true
  perception_learning_rate: 2.5e-4
  symbolic_learning_rate: 2.5e-4
  label_weight: 2
  label_source: recording
  label_batch_size: 256
extract:
  share: 0.01
  sizes: [100, 200]
