goal: >-
  Shoot sharks and submarines and pick up divers. Surface with a diver before the oxygen runs out; surfacing
  with six earns a bonus.
complete: true
controls:
  UP: {description: moves the submarine up}
  DOWN: {description: moves the submarine down}
  LEFT: {description: turns and moves the submarine left}
  RIGHT: {description: turns and moves the submarine right}
  FIRE: {description: fires a torpedo the way the submarine faces}
gauges:
  oxygen: {x: 80, y: 172, description: the oxygen that is left}
  divers: {x: 61, y: 182, description: the number of divers on board}
  lives: {x: 61, y: 26, description: the number of reserve submarines}
objects:
  player:
    description: the yellow submarine
    looks:
      - {colors: ["#bbbb35"], width: [8, 19], height: [3, 14], y: [40, 156]}
      # It flashes black and white when it is hit.
      - {colors: ["#ececec", "#000000"], width: [14, 19], height: [6, 14], y: [40, 156]}
  torpedo:
    description: the player's torpedo
    looks: [{colors: ["#bbbb35"], width: [2, 16], height: [1, 2], y: [56, 156]}]
  enemy_torpedo:
    description: a torpedo from an enemy submarine
    optional: true
    count: 4
    looks: [{colors: ["#4248c8"], width: [5, 14], height: [1, 5], y: [60, 156]}]
  diver:
    description: a diver to pick up
    count: 4
    looks: [{colors: ["#4248c8"], width: [2, 12], height: [6, 16], y: [60, 156]}]
  submarine:
    description: an enemy submarine
    optional: true
    count: 12
    looks: [{colors: ["#aaaaaa"], width: [2, 12], height: [5, 13], y: [40, 156]}]
  shark:
    description: a shark
    count: 12
    looks:
      # Each wave has another color.
      - colors: ["#5cba5c", "#a0ab4f", "#c659b3", "#c66c3a", "#d5824a", "#48a048", "#e46f6f"]
        width: [2, 12]
        height: [5, 10]
        y: [60, 156]
      - {width: [8, 9], height: [7, 8], y: [60, 156]}
