state:
  cart_position: the cart's offset from the center, positive to the right
  cart_velocity: the cart's velocity
  pole_angle: the pole's angle from upright in radians, positive to the right
  pole_angular_velocity: the pole's angular velocity
controls:
  A0: {name: LEFT}
  A1: {name: RIGHT}
