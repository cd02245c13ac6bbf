goal: Hit the ball past the enemy's paddle. Each ball that passes a paddle is a point, and 21 points win.
complete: true
controls:
  RIGHT: {name: UP, description: moves the paddle up}
  LEFT: {name: DOWN, description: moves the paddle down}
  FIRE: {description: hits the ball harder}
objects:
  player:
    description: the green paddle on the right
    looks: [{colors: ["#5cba5c"], y: [24, 210]}]
  enemy:
    description: the opponent's orange paddle on the left
    looks: [{colors: ["#d5824a"], y: [24, 210]}]
  ball:
    description: the white ball
    looks: [{colors: ["#ececec"], width: [1, 8], height: [1, 12]}]
