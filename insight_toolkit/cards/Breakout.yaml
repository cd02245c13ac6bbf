goal: Keep the ball in play with the paddle, and break the bricks with it. A missed ball costs one of five lives.
complete: true
controls:
  RIGHT: {description: moves the paddle right}
  LEFT: {description: moves the paddle left}
  FIRE: {description: serves the ball}
objects:
  player:
    description: the paddle at the bottom
    looks: [{colors: ["#c84848"], width: [7, 40], height: [4, 4], y: [190, 192]}]
  ball:
    description: the ball
    looks:
      # Among the bricks it takes the color of each row, and above them that of the walls. A brick is 8 pixels wide.
      - colors: ["#c84848", "#c66c3a", "#b47a30", "#a2a22a", "#48a048", "#4248c8", "#8e8e8e"]
        width: [2, 6]
        height: [1, 10]
        y: [30, 210]
