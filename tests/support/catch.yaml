goal: Catch the falling balls with the paddle.
complete: true
controls:
  A1: {name: LEFT, description: moves the paddle left}
  A2: {name: RIGHT, description: moves the paddle right}
objects:
  player:
    description: the paddle
    looks: [{colors: ["#5ac85a"]}]
  ball:
    description: a falling ball
    looks: [{colors: ["#f0f0f0"]}]
