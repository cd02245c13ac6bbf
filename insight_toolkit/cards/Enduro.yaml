goal: Pass as many cars as possible, by day and night and through snow and fog. A crash slows the car down.
complete: true
controls:
  LEFT: {description: steers left}
  RIGHT: {description: steers right}
  FIRE: {description: speeds up}
  DOWN: {description: brakes}
objects:
  player:
    description: the white car
    looks: [{colors: ["#c0c0c0"], width: [8, 19], height: [4, 13], y: [138, 156]}]
  car:
    description: another car, or at night its tail lights
    count: 6
    gap: 6
    looks:
      - colors: ["#4272c2", "#429e82", "#6e9c42", "#a28638", "#a2a22a", "#c66c3a", "#b846a2", "#c84848"]
        width: [1, 22]
        height: [1, 17]
        y: [55, 156]
