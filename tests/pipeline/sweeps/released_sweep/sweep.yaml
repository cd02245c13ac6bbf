games: Catch-v0
seeds: 0
config:
  steps: 4000
  device: cpu
  record: {clips: 24, steps: 16, skip: 4}
  pretrain: {batches: 40}
  train: {environments: 32, horizon: 32}
  symbolic: tree
  extract: {sizes: [12], games: 4}
  explain: {steps: 60}
  evaluate: {episodes: 6}
resources: {cpus: 1}
