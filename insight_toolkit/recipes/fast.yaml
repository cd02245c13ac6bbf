# The default recipe: a small formula in minutes on a CPU, with nothing to download.
segmenter: color
tracker: hungarian
backbone: heatmap
symbolic: eql
algorithm: ppo
