goal: Lead the chicken up across ten lanes of traffic as often as time allows. A car knocks it back.
complete: true
controls:
  UP: {description: "walks up, towards the far side"}
  DOWN: {description: walks back down}
objects:
  player:
    description: the chicken on the left
    looks: [{colors: ["#fcfc54"], width: [3, 9], height: [3, 16], x: [40, 54], y: [12, 198]}]
  car:
    description: a car, which keeps to its lane
    count: 10
    lanes: true
    looks: [{width: [1, 14], height: [6, 14], y: [24, 184]}]
  idle_chicken:
    description: the chicken of a second player, which stays at the bottom
    fixed: true
    looks: [{colors: ["#fcfc54"], width: [5, 8], height: [7, 10], x: [100, 120], y: [184, 198], still: null}]
