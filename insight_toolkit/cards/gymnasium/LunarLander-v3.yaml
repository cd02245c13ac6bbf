state:
  x: the lander's horizontal offset from the pad, positive to the right
  y: the lander's height above the pad
  vx: the lander's horizontal velocity
  vy: the lander's vertical velocity, positive upwards
  angle: the lander's tilt in radians
  angular_velocity: the lander's angular velocity
  left_contact: 1 when the left leg touches the ground, else 0
  right_contact: 1 when the right leg touches the ground, else 0
controls:
  A0: {name: NOOP}
  A1: {name: LEFT}
  A2: {name: MAIN}
  A3: {name: RIGHT}
  U0: {name: THROTTLE}
  U1: {name: LATERAL}
