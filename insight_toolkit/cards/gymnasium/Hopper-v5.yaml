state:
  height: the torso's height in meters
  torso_angle: the torso's angle in radians
  thigh_angle: the thigh joint's angle in radians
  leg_angle: the leg joint's angle in radians
  foot_angle: the foot joint's angle in radians
  vx: the torso's forward velocity
  vz: the torso's upward velocity
  torso_velocity: the torso's angular velocity
  thigh_velocity: the thigh joint's angular velocity
  leg_velocity: the leg joint's angular velocity
  foot_velocity: the foot joint's angular velocity
controls:
  U0: {name: THIGH}
  U1: {name: LEG}
  U2: {name: FOOT}
