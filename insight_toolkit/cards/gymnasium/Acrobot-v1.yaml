state:
  cos_shoulder: the cosine of the first link's angle from hanging straight down
  sin_shoulder: the sine of the first link's angle from hanging straight down
  cos_elbow: the cosine of the second link's angle to the first
  sin_elbow: the sine of the second link's angle to the first
  shoulder_velocity: the first link's angular velocity
  elbow_velocity: the second link's angular velocity relative to the first
controls:
  A0: {name: NEGATIVE}
  A1: {name: ZERO}
  A2: {name: POSITIVE}
