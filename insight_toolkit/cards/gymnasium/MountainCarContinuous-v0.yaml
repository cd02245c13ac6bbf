state:
  position: the car's horizontal position
  velocity: the car's velocity, positive to the right
controls:
  U0: {name: FORCE}
