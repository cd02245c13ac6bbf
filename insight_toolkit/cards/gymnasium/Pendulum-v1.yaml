state:
  cos_angle: the cosine of the angle from upright
  sin_angle: the sine of the angle from upright
  angular_velocity: the angular velocity in radians a second
controls:
  U0: {name: TORQUE}
