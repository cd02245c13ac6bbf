# The paper recipe with a network that one core trains:  insight run benchmarks/paper-small.yaml
env: pong
recipe: paper
steps: 2_000_000
backbone: {name: paper_cnn, options: {side: 42, channels: 8, hidden: 256}}
algorithm: {options: {width: 256, learning_rate: 5e-4, guided_learning_rate: 5e-4}}
pretrain: {batches: 12_500, learning_rate: 1e-3}
train: {perception_learning_rate: 5e-4}
