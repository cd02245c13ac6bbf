state:
  x: entry 0 of the observation
  y: entry 1 of the observation
  vx: entry 2 of the observation
  vy: entry 3 of the observation
  angle: entry 4 of the observation
  angular_velocity: entry 5 of the observation
  left_contact: entry 6 of the observation
  right_contact: entry 7 of the observation
controls:
  U0: {name: THROTTLE}
  U1: {name: LATERAL}
