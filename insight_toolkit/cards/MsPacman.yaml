goal: Eat the pills of the maze and avoid the ghosts. After a power pill the ghosts turn blue and can be eaten.
complete: true
controls:
  UP: {description: turns up}
  DOWN: {description: turns down}
  LEFT: {description: turns left}
  RIGHT: {description: turns right}
gauges:
  lives: {x: 16, y: 178, description: the number of reserve lives}
objects:
  player:
    description: Ms. Pac-Man
    flickers: true
    looks: [{colors: ["#d2a44a"], width: [3, 13], height: [4, 15], y: [0, 171]}]
  pill:
    description: a pill
    count: 154
    looks: [{width: [4, 4], height: [2, 2], y: [0, 171], still: null}]
  power_pill:
    description: a power pill, which blinks
    flickers: true
    count: 4
    looks:
      - {width: [4, 4], height: [7, 7], x: [0, 12], y: [0, 171], still: null}
      - {width: [4, 4], height: [7, 7], x: [148, 160], y: [0, 171], still: null}
  blue_ghost:
    description: a frightened ghost, which can be eaten
    optional: true
    flickers: true
    count: 4
    looks: [{colors: ["#4272c2", "#d6d6d6"], width: [4, 16], height: [6, 18], y: [0, 171]}]
  fruit:
    description: a bonus fruit
    optional: true
    looks: [{colors: ["#b83232"], width: [4, 12], height: [6, 15], y: [0, 171]}]
  ghost:
    description: a ghost, or several in one place
    flickers: true
    count: 4
    looks:
      # Overlapping ghosts blend their colors.
      - {width: [7, 11], height: [8, 13], y: [0, 171]}
      - {colors: ["#c84848", "#c659b3", "#54b899", "#b47a30"], width: [4, 16], height: [6, 18], y: [0, 171]}
