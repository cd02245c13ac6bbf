state:
  position: the car's horizontal position
  velocity: the car's velocity, positive to the right
controls:
  A0: {name: LEFT}
  A1: {name: COAST}
  A2: {name: RIGHT}
