goal: Shoot the fifteen white saucers of each sector, and dodge their shots and whatever else comes down the beams.
complete: true
controls:
  LEFT: {description: moves the ship one beam left}
  RIGHT: {description: moves the ship one beam right}
  FIRE: {description: shoots the laser}
  UP: {description: fires one of the sector's three torpedoes}
objects:
  player:
    description: the yellow ship, which turns red when it is hit
    looks: [{colors: ["#d2d240", "#c84848"], width: [11, 24], height: [10, 20], y: [164, 180]}]
  saucer:
    description: a white saucer that has left the horizon
    count: 3
    looks: [{colors: ["#ececec", "#aaaaaa"], width: [3, 14], height: [2, 14], y: [48, 184]}]
  enemy_shot:
    description: a saucer's shot
    count: 2
    gap: 3
    looks:
      - {colors: ["#b846a2"], width: [1, 6], height: [2, 14], y: [48, 184]}
      - {colors: ["#a459d0"], width: [3, 5], height: [2, 7], y: [48, 161]}
  laser:
    description: the player's laser
    # Over a beam, the two colors mix.
    looks: [{colors: ["#c66c3a", "#c66d98"], width: [6, 12], height: [4, 14], y: [48, 164]}]
  torpedo:
    description: the player's torpedo
    optional: true
    looks: [{colors: ["#a459d0"], width: [3, 8], height: [8, 14], y: [48, 161]}]
  obstacle:
    description: anything else on the beams, such as debris, a spare ship or an explosion
    optional: true
    count: 4
    looks: [{width: [5, 16], height: [5, 16], y: [56, 162]}]
