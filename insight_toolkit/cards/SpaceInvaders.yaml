goal: Shoot every alien before they land, and dodge their bullets. Shields stop bullets until they wear away.
complete: true
controls:
  LEFT: {description: moves the cannon left}
  RIGHT: {description: moves the cannon right}
  FIRE: {description: shoots upwards}
objects:
  player:
    description: the green cannon
    looks: [{colors: ["#328432"], width: [5, 12], height: [6, 14], y: [184, 195]}]
  alien:
    description: an alien
    count: 36
    looks: [{colors: ["#86861d"], width: [5, 11], height: [6, 14], y: [24, 195]}]
  bullet:
    description: a bullet, the player's or an alien's
    count: 3
    looks: [{colors: ["#8e8e8e"], width: [1, 2], height: [3, 24]}]
  shield:
    description: a shield
    count: 3
    gap: 10
    looks: [{colors: ["#b55328"], width: [1, 10], height: [2, 22], y: [154, 178], still: null}]
  mothership:
    description: the purple ship that crosses the top
    optional: true
    looks: [{colors: ["#97197a"], width: [3, 10], height: [5, 10]}]
