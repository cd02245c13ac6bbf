state:
  cart_position: the cart's position in meters
  sin_lower: the sine of the lower pole's angle from upright
  sin_upper: the sine of the upper pole's angle to the lower
  cos_lower: the cosine of the lower pole's angle from upright
  cos_upper: the cosine of the upper pole's angle to the lower
  cart_velocity: the cart's velocity
  lower_velocity: the lower pole's angular velocity
  upper_velocity: the upper pole's angular velocity relative to the lower
  constraint_force: the force with which the end of the track holds the cart
controls:
  U0: {name: FORCE}
