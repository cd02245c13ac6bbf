# The manifest of the built-in components. They load from it exactly as a third party's do.
api: 1
components:
  - kind: segmenter
    name: color
    target: insight_plugins.segmenters.color:Color
    summary: Connected patches of color that stand out from the background
  - kind: segmenter
    name: sam2
    target: insight_plugins.segmenters.sam2:Sam2
    summary: Masks from SAM 2, prompted by patches of color
    requires: [transformers]
    extra: sam2
  - kind: segmenter
    name: fastsam
    target: insight_plugins.segmenters.fastsam:FastSam
    summary: Masks from FastSAM, the paper's segmenter
    requires: [ultralytics]
    extra: fastsam
  - kind: tracker
    name: sam2_video
    target: insight_plugins.trackers.sam2_video:Sam2Video
    summary: Carries masks between key frames with SAM 2's video model
    requires: [transformers]
    extra: sam2
  - kind: tracker
    name: hungarian
    target: insight_plugins.trackers.hungarian:Hungarian
    summary: Matches detections between frames by position and appearance
  - kind: backbone
    name: heatmap
    target: insight_plugins.backbones.heatmap:Heatmap
    summary: A tiny detector that looks only where the frame differs from the background
  - kind: backbone
    name: paper_cnn
    target: insight_plugins.backbones.paper_cnn:PaperCnn
    summary: INSIGHT's CNN on four gray frames, with heads for presence, coordinates and size
  - kind: backbone
    name: given
    target: insight_plugins.given_objects:GivenObjects
    summary: No detector, for an environment that gives its own object boxes
    observations: [objects]
  - kind: symbolic
    name: eql
    target: insight_plugins.symbolic.eql:Eql
    summary: An equation learner, pruned to a short formula and trained on reward
  - kind: symbolic
    name: tree
    target: insight_plugins.symbolic.tree:Tree
    summary: A small decision tree, distilled as in VIPER
  - kind: symbolic
    name: dsl
    target: insight_plugins.symbolic.dsl:Dsl
    summary: A few learned symbols, and a table from symbols to actions
  - kind: symbolic
    name: relational
    target: insight_plugins.symbolic.relational:Relational
    summary: One line that scores every move, over paths and all instances of each class
  - kind: algorithm
    name: ppo
    target: insight_plugins.algorithms.ppo:Ppo
    summary: Proximal policy optimization
  - kind: algorithm
    name: pqn
    target: insight_plugins.algorithms.pqn:Pqn
    summary: Parallelized Q-networks, with no replay or target network
  - kind: llm
    name: litellm
    target: insight_plugins.llms.litellm:LiteLlm
    summary: Any model that LiteLLM knows, or an OpenAI-compatible server
  - kind: llm
    name: transformers
    target: insight_plugins.llms.transformers:Transformers
    summary: A chat model that runs on this machine
    requires: [llguidance, transformers]
    extra: transformers
  - kind: teacher
    name: sb3
    target: insight_plugins.teachers.sb3:Sb3
    summary: A saved Stable-Baselines3 model, with its observation normalization
    requires: [stable_baselines3]
    extra: sb3
  - kind: teacher
    name: function
    target: insight_plugins.teachers.function:Function
    summary: A Python function from an observation to an action
